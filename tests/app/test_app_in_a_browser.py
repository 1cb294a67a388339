"""The real page, used by mouse and keyboard in Chromium."""

import json

import numpy as np
import pytest
from PIL import Image

import bigclust
from bigclust.app.server import serving
from bigclust.app.session import Session
from bigclust.runs.folder.update import Folder

pytestmark = pytest.mark.slow
webdriver = pytest.importorskip("selenium.webdriver")
ENTER, RIGHT, SHIFT = webdriver.Keys.ENTER, webdriver.Keys.RIGHT, webdriver.Keys.SHIFT


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, address, view="", width=1400):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.get("about:blank")
        self.driver.get(f"{address}#{view}")

    def until(self, condition):
        from selenium.common import StaleElementReferenceException
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, 90, 0.1, [StaleElementReferenceException]).until(
            lambda _: condition()
        )

    def all(self, selector):
        return self.until(lambda: self.driver.find_elements("css selector", selector))

    def values(self, selector, expression="each.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((each) => {expression})"
        return self.driver.execute_script(script, selector)

    def rows(self, selector="main .card"):
        return self.until(lambda: self.values(selector, "Number(each.dataset.row)"))

    def shows(self, selector, text):
        self.until(lambda: any(text in each for each in self.values(selector)))

    def click(self, selector, by="css selector"):
        """The page draws its controls anew as the classifier learns, so one may have to be found again."""
        self.until(lambda: self.driver.find_element(by, selector).click() is None)

    def press(self, text):
        self.click(f"//button[starts-with(., '{text}')]", "xpath")

    def actions(self):
        return webdriver.ActionChains(self.driver, duration=0)

    def type(self, *keys):
        self.actions().send_keys(*keys).perform()

    def answer(self, text):
        self.all("dialog[open] input")
        self.type(text, ENTER)

    def saved(self, text):
        self.shows("#toast", text)
        self.shows("#status", "All saved")


@pytest.fixture
def page(chromium):
    chromium.get_log("browser")
    yield Page(chromium)
    log = chromium.get_log("browser")
    chromium.get("about:blank")
    # The page goes on asking a server that a test has stopped, and a refusal is an answer too.
    assert [line for line in log if line["source"] != "network"] == []


def labels_of(run):
    return bigclust.export(run)["label"].dropna().to_dict()


def test_an_expert_names_corrects_and_undoes_by_keyboard(serve, page, run, markup):
    page.open(serve(run, learns=True).address)
    page.all(".group")
    for name in (markup, "dent"):
        page.type("n")
        page.answer(name)
        page.shows("#classes nav", name)
    page.type("2")
    page.saved("Named cluster 2 'dent'")
    page.shows("#classes", "100%")
    page.type(ENTER)
    rows = page.rows()
    page.actions().send_keys(RIGHT).key_down(SHIFT).send_keys(RIGHT, RIGHT).key_up(SHIFT).perform()
    page.type("1", ENTER, "x")
    page.saved("Excluded 1 row")
    given = dict.fromkeys(rows[1:4], markup)
    assert labels_of(run) == given | {rows[4]: "dent"}
    page.type("z", "z")
    page.saved("Undone: Labelled 1 row")
    page.driver.refresh()
    assert page.rows("main .card.labelled") == list(given)
    assert labels_of(run) == given
    page.type("o")
    page.shows("#inspector h2", f"{markup}{rows[0]}")
    page.click("header a[href='#history']")
    page.shows("td", f"Named cluster 0 '{markup}'")
    page.press("Redo")
    page.saved("Redone: Excluded 1 row")
    assert not page.values("img[src='x']")


def test_clusters_split_and_merge_and_a_class_is_renamed_and_made_serious(serve, page, run):
    client = serve(run, learns=True)
    page.open(client.address)
    for about in page.all(".group .about > small")[:2]:
        about.click()
    page.press("Merge and name 2")
    page.answer("scale")
    page.saved("Named cluster 1")
    page.type("s")
    page.shows("h1", "Cluster 2, split")
    page.shows(".group h2", "part 4")
    page.type("n")
    page.answer("dent")
    page.saved("Named part")
    page.click("#classes nav a")
    page.press("Mark as serious")
    page.shows("h1 .tag", "serious")
    page.press("Rename")
    page.answer("slag")
    page.shows("h1", "slag")
    table, part = bigclust.export(run), client.all_rows(group={"family": 2, "parts": 4})
    assert set(table.query("cluster in (0, 1)")["predicted_class"]) == {"slag"}
    assert set(table["predicted_class"][part]) == {"dent"}
    assert table.query("cluster in (0, 1)")["seriousness"].min() >= 0.5


def test_the_grid_has_no_end_but_the_datas_and_follows_its_filters(client, page, defects, markup):
    page.open(client.address, "rows")
    page.rows()
    page.until(lambda: "That is all" in page.values(".end", "(each.scrollIntoView(), each.textContent)")[0])
    assert page.rows() == client.all_rows()
    page.click("option[value=coil]")
    page.type(f"{markup}1", ENTER)
    page.until(lambda: {row % 4 for row in page.rows()} == {1})
    page.driver.refresh()
    assert {row % 4 for row in page.rows()} == {1}


def test_a_key_labels_the_neighbour_that_is_shown_and_not_the_cursor(client, page, run, markup):
    client.name(0, "dent")
    page.open(client.address, "rows")
    cursor = page.rows()[0]
    page.type("o")
    neighbour = client.ask("detail", number=cursor)["neighbours"][0]
    page.click("#inspector .card")
    page.until(lambda: page.values("#inspector h2") == [neighbour["id"]])
    page.type("1")
    page.saved("Labelled 1 row")
    assert labels_of(run) == {neighbour["row"]: "dent"}


def test_a_search_grows_a_class_with_feedback(client, page, run):
    page.open(client.address, "rows")
    example = page.rows()[0]
    page.type("m")
    page.shows("h1", "More like these")
    hits = page.rows()
    assert hits == client.search(liked=[example])[: len(hits)]
    page.click("main .card")
    page.actions().key_down(SHIFT).click(page.all("main .card")[4]).key_up(SHIFT).perform()
    page.type("l")
    page.answer("dent")
    page.saved("Labelled 5 rows")
    page.type("x", "r")
    page.shows(".examples", "Unlike")
    again = page.rows()
    assert again == client.search(liked=[example, *hits[:5]], unliked=[hits[5]])[: len(again)]
    assert labels_of(run) == dict.fromkeys(hits[:5], "dent")


def test_a_lasso_fills_the_grid_and_is_labelled_whole(client, page, run):
    drawn = client.ask("map")
    page.open(client.address, "map")
    page.until(lambda: not page.values(".plot .end"))
    canvas = page.all("canvas")[0]
    size, points = np.array([canvas.size["width"], canvas.size["height"]]), np.array(drawn["points"])
    pixels = (points - points.max(axis=0) / 2) * ((size - 48) / points.max(axis=0)).min()
    own = np.array(drawn["families"]) == 1
    (left, top), (right, bottom) = pixels[own].min(axis=0) - 4, pixels[own].max(axis=0) + 4
    actions = page.actions().move_to_element_with_offset(canvas, left, top).click_and_hold()
    for corner in ((right, top), (right, bottom), (left, bottom)):
        actions.move_to_element_with_offset(canvas, *corner)
    actions.release().perform()
    caught = set(np.array(drawn["rows"])[own].tolist())
    page.press(f"Label all {len(caught)}")
    page.answer("dent")
    page.saved("Labelled")
    assert set(labels_of(run)) == caught >= set(page.rows())
    before = page.values("canvas", "each.toDataURL()")
    page.press("+")
    page.until(lambda: page.values("canvas", "each.toDataURL()") != before)


def test_a_queue_is_confirmed_by_one_key_and_another_experts_acts_appear(serve, page, run):
    client = serve(run, learns=True)
    page.open(client.address, "queue")
    page.rows()
    other = serve(run)
    for family, name in enumerate("abc"):
        other.name(family, name)
    client.learnt()
    page.until(lambda: len(page.values("#classes nav .chip")) == 3)
    page.press("Next rows")
    page.all("main .card .chip")
    rows, clusters = page.rows(), bigclust.export(run)["cluster"]
    page.type(*[ENTER] * len(rows))
    page.until(lambda: not set(page.rows()) & set(rows))
    assert labels_of(run) == {row: "abc"[clusters[row]] for row in rows}
    page.shows("#classes", "right (")


def test_confirming_all_keeps_a_correction_that_is_still_being_saved(client, page, run):
    for family, name in enumerate("abc"):
        client.name(family, name)
    page.open(client.address, "rows/" + json.dumps({"group": {"family": 0}}))
    first, second = page.rows()[:2]
    with Folder(run).locked(60):
        page.type("2", "a", ENTER)
        page.shows("#status", "Saving")
    page.saved("rows 'a'")
    labels = labels_of(run)
    assert (labels[first], labels[second]) == ("b", "a")
    assert page.values("main .card.labelled .chip")[:2] == ["b", "a"]


def test_a_class_is_respelt_and_a_failure_outlasts_the_next_success(client, page):
    client.name(0, "dent")
    page.open(client.address, "rows/" + json.dumps({"class": "dent"}))
    page.press("Rename")
    page.answer("Dent")
    page.shows("h1", "Dent")
    page.rows()
    with Folder(client.session.run.location).locked(60):
        page.type("l")
        page.answer("unknown")
        page.type("1")
    page.shows("#toast", "Labelled 1 row")
    assert page.values("#alert:not([hidden]) span")[0].startswith("Not saved")


def test_a_refusal_and_a_server_that_is_gone_are_said(page, run):
    with serving(Session(run)) as address:
        page.open(address, "rows")
        page.rows()
        page.type("l")
        page.answer("unknown")
        page.shows("#alert", "Not saved. A class cannot be called")
        page.press("Dismiss")
    page.shows("#alert", "The server is gone")
    page.type("l")
    page.answer("dent")
    page.shows("#alert", "Not saved. The server is gone")
    assert not page.values(".card.labelled")


def test_a_box_is_shown_in_its_frame(serve, page, tmp_path):
    (images := tmp_path / "images").mkdir()
    random, boxes = np.random.default_rng(0), []
    for number in range(8):
        Image.fromarray(random.integers(0, 255, (200, 300), "u1")).save(images / f"{number}.png")
        boxes.append({"id": number, "image_id": number, "category_id": 1, "bbox": [20, 30, 40, 40]})
    frames = [{"id": at, "file_name": f"{at}.png", "width": 300, "height": 200} for at in range(8)]
    coco = {"images": frames, "annotations": boxes, "categories": [{"id": 1, "name": "pit"}]}
    (tmp_path / "boxes.json").write_text(json.dumps(coco))
    bigclust.run(images, tmp_path / "out", 2, boxes=tmp_path / "boxes.json", indices="davies_bouldin")
    page.open(serve(tmp_path / "out").address, "rows")
    page.rows()
    page.type("o")
    page.until(lambda: 40 <= sum(page.values(".large img", "each.naturalWidth")) < 200)
    page.press("Show it in its frame")
    page.until(lambda: page.values(".large img", "each.naturalWidth") == [300])


@pytest.mark.parametrize("width", [768, 1024, 1400])
def test_every_view_fits_the_window(client, page, markup, width):
    client.name(0, markup * 5)
    views = {"clusters": ".group", "rows": ".card", "map": ".card", "queue": ".card", "history": "td"}
    for view, content in views.items():
        page.open(client.address, view, width)
        page.all(content)
        assert page.values("html, main, .scroller", "each.scrollWidth - each.clientWidth") == [0, 0, 0], view
