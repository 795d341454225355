"""The HTML report, used in headless Chromium."""

import json
import os
import re
import shutil

import pytest
from report_kernels import SCAN, SOURCE, TILE, TILE_SOURCE, holding, profiled_caller, tile_run
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait
from user_kernels import line_of

import wavesmith

pytestmark = pytest.mark.browser

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1500,1100"
)


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # whom Chromium's sandbox refuses
    for flag in FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        self.path = path

    def open(self, explanation):
        self.path.write_text(explanation.html(), "utf-8")
        self.browser.get(self.path.as_uri())
        return json.loads(explanation.json())["functions"][0]

    def __getitem__(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.browser.execute_script(script, selector)

    def click(self, selector, words):
        index = next(n for n, text in enumerate(self.texts(selector)) if words in text)
        found = self.browser.find_elements(By.CSS_SELECTOR, selector)[index]
        spans = found.find_elements(By.TAG_NAME, "span")  # a row may be wider than its pane
        (spans[0] if spans else found).click()


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path / "report.html")
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_from_source_to_code_and_back(page, tmp_path):
    (tmp_path / "scan.py").write_text(SOURCE)
    function = page.open(wavesmith.explain(SCAN, "gfx942", source_dirs=[tmp_path]))

    page.click("#source .row", "while keys")
    assert any("%key = load" in row for row in page.texts("#ir .chosen"))
    assert any("s_load_dword" in row for row in page.texts("#code .marked"))

    page["#tab-waits"].click()
    page.click("#list .row", "↻")
    (wait,) = [each for each in function["waits"] if function["instructions"][each["at"]]["depth"]]
    assert wait["reason"] in page["#details"].text
    page.click("#details .link", "access")
    assert page["#details b"].text.startswith(f"#{wait['awaited'][0]['access']} s_load_dword")
    assert "while keys" in page["#source .chosen"].text

    page.click("#ir .row", "%late =")
    chain = ["%late =", "%key =", "br i1 %found", "%found =", "%lane ="]
    links = [text.split(":")[0] for text in page.texts("#details .link")]
    assert links == [f"line {line_of(SCAN, piece)}" for piece in chain]


def test_names_stay_text(page, tmp_path):
    (tmp_path / "scan.py").write_text(SOURCE)
    name = str(tmp_path / "</title><img>.ll")
    page.open(wavesmith.explain(SCAN, "gfx942", file=name, source_dirs=[tmp_path]))
    assert page.browser.title == f"{name} for gfx942"
    assert page.texts("#function option") == ["scan<img src=x onerror=alert(1)>[red]?[2J"]
    assert SOURCE.split("\n")[2] in page.texts("#source span")
    assert (len(page.texts("script")), page.texts("img, #source b")) == (2, [])


def test_spills_the_plot_and_a_comparison(page):
    text = holding(40)
    other = wavesmith.explain(wavesmith.load(wavesmith.compile(text, "gfx942").elf))
    function = page.open(wavesmith.explain(text, "gfx942", max_vgprs=24).versus(other))
    used, pressure = function["resources"], function["pressure"][0]
    theirs = other.code.kernels["hold"].vgprs
    row = next(row for row in page.texts("#list .row") if row.startswith("VGPRs"))
    assert row == f"VGPRs{used['vgprs']}{theirs}{used['vgprs'] - theirs}"

    assert page["#tab-live"].text == f"Live at the peak: {pressure['peak']}"
    page["#tab-spills"].click()
    page.click("#list .row", "scratch")
    spill = function["spills"][0]
    assert spill["reason"] in page["#details"].text
    page.click("#details .link", "reload")
    assert "reload from scratch" in page.texts("#code .chosen")[1]

    plot = page["#plot"]
    ActionChains(page.browser).move_to_element(plot).click().perform()
    middle = int(page["#details b"].text.split()[0][1:])
    assert 0.4 < middle / len(function["instructions"]) < 0.6
    assert page["#tab-live"].text.endswith(f": {pressure['counts'][middle]}")
    page["#tab-live"].click()
    assert sum("%held" in row for row in page.texts("#list .row")) > 5
    before = plot.screenshot_as_png
    ActionChains(page.browser).drag_and_drop_by_offset(plot, 200, 0).perform()
    assert page["#unzoom"].is_displayed()
    assert plot.screenshot_as_png != before

    Select(page["#program"]).select_by_index(1)
    assert f"{theirs} VGPRs" in page["#figures"].text
    assert not page["#ir"].is_displayed()


def test_many_thousand_instructions(page):
    body = ["v_add_u32 v1, v1, v2"] * 20_000 + ["v_mov_b64 v[6:7], 0", "s_endpgm"]
    page.open(wavesmith.explain(wavesmith.assemble("\n".join([".globl f", "f:", *body]), "gfx942")))
    assert 10 < len(page.texts("#code .row")) < 100
    page["#find"].send_keys("v7", Keys.ENTER)
    assert page["#matches"].text == "1 of 1 marked"
    assert page["#code .chosen"].text.startswith("#20000")
    page["#code"].send_keys(Keys.ARROW_DOWN)
    assert "s_endpgm" in page["#code .chosen"].text
    page.browser.execute_script("document.getElementById('code').scrollTop = 18 * 9999")
    WebDriverWait(page.browser, 30).until(lambda _: "#10000v" in "".join(page.texts("#code .row")))
    assert len(page.texts("#code .row")) < 100


def profiled_tile(source, **keywords):
    explanation = wavesmith.explain(source, **keywords)
    return explanation.profiled(tile_run(explanation.code))


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_profile_leads_from_a_line_to_its_wait_and_its_access(page, tmp_path, is_ours):
    (tmp_path / "tile.py").write_text(TILE_SOURCE)
    code = wavesmith.load(wavesmith.compile(TILE, "gfx942").elf)
    given = {"source": TILE, "mcpu": "gfx942"} if is_ours else {"source": code}
    explanation = profiled_tile(**given, source_dirs=[tmp_path])
    page.open(explanation)
    profile = explanation.profile
    loop, line = profile.loop, max(profile.lines, key=lambda row: row.share)
    assert f"{loop.cycles:.0f} cycles a round; lower bound {loop.bound:.0f}" in page["#pace"].text
    assert f"matrix{profile.busy['matrix']:.0%}" in page.texts("#units .entry")
    page.click("#scopes button", "Main loop")
    assert f"matrix{loop.busy['matrix']:.0%}" in page.texts("#units .entry")

    assert page.texts("#source .chosen")[0].startswith(f"{line.share:.1%}5 ")
    waiting = page["#source .chosen .stack i[title^=wait]"].size["width"]
    whole = page["#source .chosen .stack"].size["width"]
    assert waiting / whole == pytest.approx(line.cycles["wait"] / sum(line.cycles.values()), 0.05)
    assert TILE_SOURCE.split("\n")[2].replace("\x1b", "?") in page.texts("#source span")

    page.click("#source .row", "total = mfma")
    page.click("#details .link", "waiting for")
    assert "global_load_dword" in page["#code .chosen"].text
    assert "x = data" in page["#source .chosen"].text
    assert "2 cache lines each time: 100% miss L1" in page["#details"].text
    page.click("#details .link", "of waiting at")
    assert "s_waitcnt vmcnt(0)" in page["#code .chosen"].text

    page["#tab-accesses"].click()
    assert "global_load_dword" in page.texts("#list .row")[0]
    page.click("#list-head span", "conflicts")
    assert re.search(r"62.*ds_write", page.texts("#list .row")[1])
    page.click("#causes button", "bank conflict")
    assert ["lgkmcnt" in row for row in page.texts("#list .row")] == [True]

    page.click("#modes button", "Registers")
    assert page["#plot"].is_displayed()
    assert not page.texts("#code .stack")


def test_the_timeline_picks_and_zooms(page):
    explanation = profiled_tile(TILE, mcpu="gfx942")
    page.open(explanation.versus(wavesmith.explain(TILE, "gfx950")))
    spans, canvas = explanation.profile.loop.timeline, page["#timeline"]
    width, height = canvas.size["width"], canvas.size["height"]

    def point_at(span):
        share = (span[2] + span[3]) / 2 / spans[-1][3]
        x = round(132 + share * (width - 142) - width / 2)
        return ActionChains(page.browser).move_to_element_with_offset(canvas, x, 24 - height // 2)

    conflict = next(span for span in spans if span[4] == "bank conflict")
    point_at(conflict).click().perform()
    assert f"{conflict[3] - conflict[2]} cycles, bank conflict" in page["#moment"].text
    assert "s_waitcnt lgkmcnt(0)" in page["#code .chosen"].text

    wait = max(spans, key=lambda span: span[3] - span[2])
    point_at(wait).click_and_hold().move_by_offset(40, 0).release().perform()
    point_at(conflict).click().perform()  # the wait now fills the view
    assert "s_waitcnt vmcnt(0)" in page["#code .chosen"].text
    page["#whole-round"].click()
    point_at(conflict).click().perform()
    assert "s_waitcnt lgkmcnt(0)" in page["#code .chosen"].text

    Select(page["#program"]).select_by_index(1)
    assert not page["#profile"].is_displayed()
    assert page["#plot"].is_displayed()


def test_a_profile_of_plain_ir_with_a_call(page):
    page.open(profiled_caller())
    assert "No loop ran" in page["#pace"].text
    page["#tab-lines"].click()
    page.click("#list .row", "%got = load")
    assert Select(page["#function"]).first_selected_option.text == "fetch"
    assert re.match(r"[\d.]+%.*%got = load", page.texts("#ir .chosen")[0])
    page["#tab-hot"].click()
    page.click("#list .row", "s_endpgm")
    assert Select(page["#function"]).first_selected_option.text == "caller"
    assert re.search(r"waiting for #\d+ global_store", page["#details"].text)
