import json
import subprocess

import aerofield
from tests.counting.results import box, layer
from tests.export.test_qgis import SYSTEM_PYTHON, pytestmark  # noqa: F401

LEGEND_OF_EACH_ZONE = """
import json, sys
from qgis.core import QgsApplication, QgsRenderContext, QgsVectorLayer
application = QgsApplication([], False)
application.initQgis()
zones = QgsVectorLayer(sys.argv[1] + "|layername=counts")
renderer, context = zones.renderer(), QgsRenderContext()
labels = {item.ruleKey(): item.label() for item in renderer.legendSymbolItems()}
renderer.startRender(context, zones.fields())
keys = []
for zone in zones.getFeatures():
    context.expressionContext().setFeature(zone)
    keys.append(renderer.legendKeysForFeature(zone, context))
renderer.stopRender(context)
print(json.dumps([[labels[key] for key in own if key in labels] for own in keys]))
"""


def test_qgis_shades_zones_by_count_and_tells_none_from_not_known(tmp_path, saved):
    zones = [
        box(0, -60, 130, 0),
        box(0, -260, 360, 0),
        box(137, -130, 143, -120),
        box(900, 0, 990, 9),
    ]
    aerofield.count(saved, tmp_path / "out.gpkg", by=layer(zones), classes="plane,storage-tank")
    command = [SYSTEM_PYTHON, "-c", LEGEND_OF_EACH_ZONE, tmp_path / "out.gpkg"]
    environment = {"QT_QPA_PLATFORM": "offscreen", "HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    legends = json.loads(subprocess.check_output(command, env=environment))
    assert legends == [["1 to 2"], ["3 to 11"], ["0"], ["not known"]]
