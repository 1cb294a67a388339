"""The report in Debian's Chromium, which can resolve no host."""

import re

import numpy as np
import pytest

pytestmark = pytest.mark.slow
A4 = 688  # pixels between the margins
LEGIBILITY = """
document.querySelectorAll("details").forEach((each) => (each.open = true));
const lines = (node) => {
  const range = document.createRange();
  range.selectNodeContents(node);
  return new Set([...range.getClientRects()].map((box) => Math.round(box.bottom / 4))).size;
};
const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
const [narrow, cut] = [[], []];
while (walker.nextNode()) {
  const [node, text] = [walker.currentNode, walker.currentNode.data.trim()];
  if (!text || !node.parentNode.checkVisibility() || node.parentNode.closest("svg, select")) continue;
  const isId = node.parentNode.closest("code");
  if (lines(node) > (isId ? 1 : 2 + text.length / 10)) narrow.push(text);
}
for (const table of document.querySelectorAll("table")) {
  if (table.getBoundingClientRect().right > innerWidth + 1) cut.push(table.textContent.slice(0, 40));
}
return [document.documentElement.scrollWidth, narrow, cut];
"""


class Tab:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, page, width=1280, media="screen", anchor=""):
        self.driver.get("about:blank")
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
        self.driver.get(page.as_uri() + anchor)
        self.wait(lambda _: self.run("return document.readyState === 'complete' && 'arrive' in window"))

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.driver, 30, 0.05).until(condition)

    def wait_for_focus(self, element):
        self.wait(lambda driver: driver.switch_to.active_element == element)

    def actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)


@pytest.fixture
def tab(chromium):
    yield Tab(chromium)
    assert chromium.get_log("browser") == []


@pytest.mark.parametrize(
    ("width", "media"), [(360, "screen"), (820, "screen"), (1280, "screen"), (A4, "print")]
)
def test_it_is_legible(tab, awkward, many_classes, width, media):
    for page in (awkward[1], many_classes[1]):
        tab.open(page, width, media)
        page_width, narrow, cut = tab.run(LEGIBILITY)
        assert (page_width, narrow) == (width, [])
        assert media == "screen" or cut == []


def test_print_unfolds_it_and_keeps_the_legends_colours(tab, awkward):
    tab.open(awkward[1], A4, "print")
    tab.run("dispatchEvent(new Event('beforeprint'))")
    assert tab.one("#indices figure").is_displayed()
    # A border prints even where backgrounds are left out.
    assert len({dot.value_of_css_property("border-top-color") for dot in tab.all(".legend .dot")}) == 4


def test_an_address_opens_its_card(tab, awkward):
    tab.open(awkward[1], 360, anchor="#cluster-2")
    tab.wait_for_focus(tab.one("#cluster-2"))
    assert tab.one("#cluster-2 details").get_property("open")
    assert 40 < tab.run("return document.querySelector('#cluster-2').getBoundingClientRect().top") < 100


@pytest.mark.parametrize("selector", [".findings a[href^='#cluster-']", "#dots a", "#causes .subject a"])
def test_links_go_to_a_card_and_back_by_keyboard(tab, awkward, selector):
    tab.open(awkward[1])
    link = tab.one(selector)
    tab.run("arguments[0].focus()", link)
    tab.actions().send_keys("\n").perform()
    tab.wait_for_focus(card := tab.one(link.get_dom_attribute("href")))
    assert card.find_element("css selector", "details").get_property("open")
    tab.one("#back").send_keys("\n")
    tab.wait_for_focus(link)
    assert not tab.one("#back").is_displayed()


def test_a_picture_enlarges_and_gives_the_focus_back(tab, awkward):
    tab.open(awkward[1])
    assert tab.run("return [...document.querySelectorAll('main img')].every((each) => each.naturalWidth)")
    first, second = tab.all(".picture")[:2]
    first.send_keys("\n")
    assert tab.one("#viewer img").size["width"] > 4 * first.size["width"]
    assert "<img src=x" in tab.one("#viewer p").text
    tab.actions().send_keys("\ue014", "\ue00c").perform()  # right, escape
    tab.wait_for_focus(second)


def test_the_map_tells_a_dots_row_and_leads_to_its_cluster(tab, awkward):
    tab.open(awkward[1], anchor="#map")
    x, y, cluster, id = tab.run(
        """const rows = JSON.parse(document.querySelector("#map-rows").textContent);
        const [x, y, cluster, , id] = rows.reduce((a, b) => (b[0] < a[0] ? b : a));
        const point = new DOMPoint(x - 2, y).matrixTransform($("#dots svg").getScreenCTM());
        return [point.x, point.y, cluster, id]"""
    )
    pointing = tab.actions()
    pointing.w3c_actions.pointer_action.move_to_location(round(x), round(y))
    pointing.perform()
    assert tab.one("#tip").text.splitlines()[:2] == [id, f"Cluster {cluster}"]
    tab.actions().click().perform()
    tab.wait_for_focus(tab.one(f"#cluster-{cluster}"))
    tab.one("#mark option[value='1']").click()
    marked = tab.one("#dots path[style]").get_dom_attribute("d").count("M")
    assert marked == awkward[0].classification.classes[1].predicted


def test_tables_sort(tab, awkward):
    tab.open(awkward[1])
    orders = []
    for _ in range(2):
        tab.all("#clusters thead button")[1].send_keys("\n")
        orders.append([cell.text for cell in tab.all("#clusters tbody td:nth-child(2)")])
    assert orders == [["50", "50", "50", "30"], ["30", "50", "50", "50"]]


def test_right_to_left_names_leave_the_figures_in_place(tab, awkward, names):
    tab.open(awkward[1], 2000)
    lefts = tab.run(
        """const line = $(".findings a[href='#classes']").parentNode;
        const [name, range] = [line.querySelector("bdi"), document.createRange()];
        range.setStart(name.nextSibling, 2);
        range.setEnd(name.nextSibling, 4);
        const [before, after] = [name, range].map((each) => each.getBoundingClientRect());
        return [name.textContent, range.toString(), before.right, after.left]"""
    )
    assert lefts[0] == names[2] and lefts[1].isdigit() and lefts[2] < lefts[3]
    turned = "(s) => s.writingMode !== 'horizontal-tb' || s.rotate !== 'none'"
    assert not tab.run(
        f"return [...document.querySelectorAll('main *')].map((e) => getComputedStyle(e)).some({turned})"
    )


def test_no_class_or_mistake_is_hidden(tab, many_classes):
    summary, page = many_classes
    tab.open(page, 820)
    lines = tab.run(
        "return [...document.querySelectorAll('#mistakes tbody tr')].map((each) => each.innerText)"
    )
    confusion = np.array(summary.classification.held_out.confusion)
    assert (
        len({line.split("\t")[0] for line in lines}) == 40 and sum("serious" in line for line in lines) == 1
    )
    assert (
        sum(map(int, re.findall(r"\((\d+)\)", "".join(lines)))) == confusion.sum() - np.trace(confusion) > 0
    )
    left = tab.run(
        """const table = document.querySelector(".confusion");
        table.closest("details").open = true;
        table.parentNode.scrollLeft = 9999;
        return [table.parentNode.scrollLeft, table.rows[1].cells[0].getBoundingClientRect().left]"""
    )
    assert left[0] > 300 and left[1] > 0
