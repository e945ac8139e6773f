"""The Processing provider: aerofield's entry in the Toolbox and in Processing's options."""

from __future__ import annotations

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsProcessingProvider

from .algorithms.count import Count
from .algorithms.report import Report
from .algorithms.scan import Scan
from .algorithms.train import Train
from .command.run import SETTING, SETTING_LABEL


class Provider(QgsProcessingProvider):
    """Lists the algorithms, and holds the setting for the command's path."""

    def id(self) -> str:
        """Return the prefix of the algorithms' ids, as in ``aerofield:scan``."""
        return "aerofield"

    def name(self) -> str:
        """Return the name shown in the Toolbox."""
        return "aerofield"

    def load(self) -> bool:
        """Add the setting and the algorithms."""
        setting = Setting(self.name(), SETTING, SETTING_LABEL, "", valuetype=Setting.FILE)
        setting.read()
        ProcessingConfig.addSetting(setting)
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        """Remove the setting from the options dialog."""
        ProcessingConfig.removeSetting(SETTING)

    def loadAlgorithms(self) -> None:
        """Add each algorithm to the Toolbox."""
        for algorithm in (Scan, Count, Report, Train):
            self.addAlgorithm(algorithm())

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        """Offer only GeoPackage, the one format that carries a style."""
        return ["gpkg"]

    def supportsNonFileBasedOutput(self) -> bool:
        """Refuse memory and database outputs, since the command writes files."""
        return False
