"""What keeps a page from somebody who has no mouse, or who cannot see it well."""

from axe_playwright_python.sync_playwright import Axe

_AXE_SOURCE = Axe().axe_script
#: Every rule in the page's theme, and then the two about colour in the other theme.
_AXE = """async () => {
    const find = async (options) => {
        for (const each of document.getAnimations()) each.cancel();  // colours are judged where they come to rest
        const { violations } = await axe.run({ resultTypes: ["violations"], preload: false, ...options });
        return violations
            .filter(({ impact }) => ["serious", "critical"].includes(impact))
            .map(({ id, nodes: [node] }) => `${id}: ${node.target} ${node.html.slice(0, 150)} ${node.failureSummary}`);
    };
    const switchTheme = async () => document.documentElement.classList.toggle("dark");
    const found = await find({ rules: { region: { enabled: false } } });  // that rule is slow, and never serious
    await switchTheme();
    found.push(...await find({ runOnly: ["color-contrast", "link-in-text-block"] }));
    await switchTheme();
    return found;
}"""

#: Notes all that a mouse can use in the content, and strikes off what then gets a focus that shows.
_WATCH = """() => {
    const isHand = (each) => getComputedStyle(each).cursor === "pointer";
    const controls = "a[href], button, input, select, textarea, summary, [x-on\\\\:click]";
    const isMouseOnly = (each) =>
        isHand(each) && !isHand(each.parentElement) && !each.closest("label, summary") && !each.querySelector(controls);
    const usable = [...document.querySelectorAll("#content *")].filter((each) =>
        each.checkVisibility({ visibilityProperty: true }) && !each.matches(":disabled, [type=radio]:not(:checked)")
        && (each.matches(controls) || isMouseOnly(each))
    );
    window.unreached = new Set(usable);
    addEventListener("focusin", ({ target }) => {
        if (getComputedStyle(target).outlineStyle !== "none") unreached.delete(target);
    });
    document.querySelector(".c-skip").focus();
    return usable.length;
}"""
_IS_OVER = "![...unreached].some((each) => each.isConnected) || !document.activeElement.closest('#content')"
_UNREACHED = "[...unreached].filter((each) => each.isConnected).map((each) => each.outerHTML.slice(0, 150))"


def violations(page):
    """The serious and critical ones that axe-core finds, in the light and in the dark."""
    page.wait_for_load_state()  # until then the page is hidden, or its boxes that scroll take no focus
    if not page.evaluate("'axe' in window"):
        page.evaluate(_AXE_SOURCE)
    return page.evaluate(_AXE)


def keyboard_faults(page):
    """Take the skip link, and press Tab through the content."""
    presses = page.evaluate(_WATCH)
    page.keyboard.press("Enter")
    for _press in range(presses):
        page.keyboard.press("Tab")
    for _press in range(50):  # a box that scrolls is a stop too, and a date has several
        if page.evaluate(_IS_OVER):
            break
        page.keyboard.press("Tab")
    return [f"Tab does not reach, or shows no focus on, {each}" for each in page.evaluate(_UNREACHED)]


def tab_to(page, control):
    for _press in range(150):
        page.keyboard.press("Tab")
        if control.evaluate("(control) => control === document.activeElement"):
            return
    raise AssertionError(f"Tab does not reach {control}")
