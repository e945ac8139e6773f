import json
import re
import shutil

import geopandas
import pytest
import shapely
from playwright.sync_api import expect

import aerofield
from aerofield.demo.scene import HEIGHT, WIDTH
from tests.counting.results import box, layer
from tests.helpers import run

HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}\"'&amp;"
CAR = "small-vehicle"


@pytest.fixture(scope="module")
def report(tmp_path_factory, saved):
    path = tmp_path_factory.mktemp("page") / "report.html"
    zones = layer([box(0, -100, 360, 0), box(5, -190, 100, -121)], name=["apron", "car park"])
    aerofield.report(saved, path, by=zones)
    return path


def canvas_of(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate("document.getElementById('map').toDataURL()")


def metres_across_map(page):
    canvas_of(page)
    metres = float(page.inner_text("#scale-text").removesuffix(" m"))
    widths = [page.locator(name).bounding_box()["width"] for name in ("#map", "#scale-bar")]
    return metres * widths[0] / widths[1]


def click_empty_ground(page):
    """Click the first place in the plot's frame that no outline covers."""
    page.locator("#plot").scroll_into_view_if_needed()
    frame = page.locator("#plot-ground").bounding_box()
    places = (
        [round(frame["x"] + frame["width"] * x / 20), round(frame["y"] + frame["height"] * y / 20)]
        for x in range(1, 20)
        for y in range(1, 20)
    )
    is_empty = "([x, y]) => document.elementFromPoint(x, y)?.id === 'plot-ground'"
    page.mouse.click(*next(place for place in places if page.evaluate(is_empty, place)))


def save(page, path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save checks").click()
    download.value.save_as(path)
    return json.loads(path.read_text())


def test_the_map_zooms_pans_and_keeps_a_true_scale(open_page, report):
    page = open_page(report)
    size, whole = page.locator("#map").bounding_box(), metres_across_map(page)
    assert whole == pytest.approx(max(WIDTH, HEIGHT * size["width"] / size["height"]), rel=0.01)
    page.get_by_label("Zoom in").click()
    assert metres_across_map(page) == pytest.approx(whole / 2, rel=0.01)
    page.locator("#map").press("+")
    assert metres_across_map(page) == pytest.approx(whole / 4, rel=0.01)
    seen = [canvas_of(page)]
    page.locator("#map").press("ArrowLeft")
    seen.append(canvas_of(page))
    page.locator("#map").drag_to(page.locator("#map"), target_position={"x": 200, "y": 200})
    seen.append(canvas_of(page))
    page.locator("#map").press("0")
    assert metres_across_map(page) == pytest.approx(whole, rel=0.01)
    seen.append(canvas_of(page))
    page.locator(".chip", has_text=CAR).click()
    assert len({*seen, canvas_of(page)}) == 5


def test_close_ups_filter_sort_and_lead_to_the_map(open_page, report, saved):
    page = open_page(report)
    planes = geopandas.read_file(saved, layer="detections", fid_as_index=True).query(
        "label == 'plane'"
    )
    page.select_option("#gallery-class", label="plane")
    page.select_option("#gallery-order", label="Longest first")
    longest = planes.sort_values("length_m", ascending=False).index
    assert sorted(page.locator("#close-ups .id").all_inner_texts()) == sorted(
        f"#{n}" for n in longest
    )
    page.locator("#close-ups button").first.press("Enter")
    expect(page.locator("#picked")).to_contain_text(f"#{longest[0]} plane")
    expect(page.locator("#map")).to_be_in_viewport()

    page.select_option("#gallery-class", label=CAR)
    page.select_option("#gallery-order", label="Lowest score first")
    page.get_by_role("button", name="Show more").click()
    scores = [float(text) for text in page.locator("#close-ups .score").all_inner_texts()]
    assert len(scores) > 24
    assert scores == sorted(scores)


def test_zones_sort_and_lead_to_the_map(open_page, report):
    page = open_page(report)
    whole = metres_across_map(page)
    page.locator("#zone-table thead").get_by_role("button", name=CAR).click()
    assert page.locator("#zone-table tbody th").all_inner_texts() == ["car park", "apron"]
    page.get_by_role("button", name="car park").click()
    assert metres_across_map(page) < whole / 2


def test_marks_survive_a_reload_and_correct_the_count(open_page, report, saved, tmp_path):
    page, path = open_page(report), tmp_path / "checks.json"
    done, checked = page.get_by_role("button", name="Plot checked"), 1
    while not page.locator("#plot .object").count():
        done.click()
        checked += 1
    struck = page.locator("#plot .object").last
    number, name = re.match(r"False: #(\d+) (\S+)", struck.get_attribute("aria-label")).groups()
    struck.click()
    page.select_option("#plot-class", label="helicopter")
    click_empty_ground(page)
    click_empty_ground(page)
    page.locator("#plot .missed").first.click()
    done.click()

    page.reload()
    expect(page.locator("#plot-title")).to_contain_text(f"Plot {checked + 1} of")
    page.get_by_role("button", name="Back").click()
    expect(page.locator("#plot-marks")).to_contain_text("1 false · 1 missed")
    marks = save(page, path)["plots"][checked - 1]
    assert marks["false"][0]["id"] == int(number)
    assert box(0, -HEIGHT, WIDTH, 0).contains(shapely.Point(*map(marks["missed"][0].get, "xy")))
    assert path.stat().st_size < 20_000

    result = json.loads(run("count", saved, "--checks", path, "--json").stdout)["checked"]
    assert result["plots"] == checked
    assert (result["classes"][name]["false"], result["classes"]["helicopter"]["missed"]) == (1, 1)
    assert result["classes"][name]["estimate"] < result["classes"][name]["found"]

    # In another browser, from the file; and in a report that is made with it.
    other = open_page(report)
    other.set_input_files("#checks-file", path)
    expect(other.locator("#plots-status")).to_contain_text(f"{checked} of")
    aerofield.report(saved, tmp_path / "final.html", checks=path)
    final = open_page(tmp_path / "final.html")
    expect(final.locator("#plots-status")).to_contain_text(f"{checked} of")
    interval = "{low} to {high}".format(**result["classes"][name])
    expect(final.locator("#corrected tr", has_text=name)).to_contain_text(interval)


def test_a_plot_is_checked_by_keyboard_alone(open_page, report):
    page = open_page(report)
    while not page.locator("#plot .object").count():
        page.get_by_role("button", name="Plot checked").press("Enter")
    page.locator("#plot").focus()
    for key in ("Shift+Enter", "Tab", "Space"):
        page.keyboard.press(key)
    expect(page.locator("#plot-marks")).to_contain_text("1 false · 1 missed")
    page.keyboard.press("Space")
    for key in ("ArrowLeft", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#plot-marks")).to_contain_text("0 false · 0 missed")


def test_another_samples_checks_are_not_loaded(open_page, report, saved, tmp_path):
    aerofield.report(saved, tmp_path / "other.html", seed=1)
    other = open_page(tmp_path / "other.html")
    other.get_by_role("button", name="Plot checked").click()
    save(other, tmp_path / "checks.json")
    page = open_page(report)
    page.set_input_files("#checks-file", tmp_path / "checks.json")
    expect(page.locator("#plots-status")).to_contain_text("does not hold the checks of this report")


def test_users_text_stays_text_and_fits_a_phone(open_page, scene, found, tmp_path):
    points = layer(found.centroid, label=found.label.replace("plane", HOSTILE), scene=HOSTILE)
    zones = layer([box(0, -100, 360, 0)], **{HOSTILE: [HOSTILE]})
    aerofield.report(points, tmp_path / "r.html", by=zones, title=HOSTILE, imagery=scene)
    page = open_page(tmp_path / "r.html", width=360)
    assert (
        page.title() == page.inner_text("h1") == page.inner_text("#zone-table tbody th") == HOSTILE
    )
    page.select_option("#gallery-class", label=HOSTILE)
    assert set(page.locator("#close-ups bdi").all_text_contents()) == {HOSTILE}
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_points_are_pinched_and_struck_out_by_touch(open_page, scene, saved, found, tmp_path):
    points = shutil.copy(saved, tmp_path)
    layer(found.centroid, label=found.label).to_file(points, layer="detections")
    aerofield.report(points, tmp_path / "r.html", classes=CAR, imagery=scene)
    page = open_page(tmp_path / "r.html", width=390, has_touch=True, is_mobile=True)
    page.locator("#map").tap()
    before, y = metres_across_map(page), page.locator("#map").bounding_box()["y"] + 200
    screen = page.context.new_cdp_session(page)
    for kind, fingers in (("Start", [100, 160]), ("Move", [100, 220]), ("End", [])):
        touches = [{"x": x, "y": y, "id": number} for number, x in enumerate(fingers)]
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})
    assert metres_across_map(page) == pytest.approx(before / 2, rel=0.05)
    while not page.locator("#plot .object").count():
        page.get_by_role("button", name="Plot checked").tap()
    page.locator("#plot .object").last.tap()
    expect(page.locator("#plot-marks")).to_contain_text("1 false")


def test_it_fits_a_phone_and_prints_without_its_controls(open_page, report):
    assert open_page(report, width=360).evaluate("document.documentElement.scrollWidth") == 360
    page = open_page(report)
    page.emulate_media(media="print")
    assert page.locator("select:visible, nav:visible, #check:visible").count() == 0
    assert page.locator("#close-ups img:visible").count() == 24
    assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 4


def test_a_notebook_shows_the_map_in_a_frame(open_page, saved, tmp_path):
    (tmp_path / "cell.html").write_text(
        aerofield.show(saved, classes="plane")._repr_html_(), "utf-8-sig"
    )
    frame = open_page(tmp_path / "cell.html").frame_locator("iframe")
    expect(frame.locator("#scale-text")).to_contain_text(" m")
    expect(frame.locator(".chip")).to_have_text("plane 5")
    expect(frame.locator(".caption")).to_have_count(0)
