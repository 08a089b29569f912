// The theme's menus, folds and toggles answer only to a mouse. This makes buttons of them, wherever they appear.
"use strict";

const STOPS = "a[href], button, input:not([type=hidden]), select, textarea, summary, [tabindex='0']";
const SCROLLERS = ".c-scroll, .c-list, .c-across, .m-about, .console pre";
const stopsIn = (part) => [...part.querySelectorAll(STOPS)].filter((each) => each.checkVisibility());
const names = () => document.getElementById("names")?.dataset ?? {};

// The variable that a click on this control switches, such as openUserLinks.
const variableOf = (control) => control.getAttribute("x-on:click")?.match(/^(\w+) = (?:!\1|true)/)?.[1];

document.addEventListener("alpine:init", () => {
  for (const control of document.querySelectorAll("[x-on\\:click]:not(a[href], button, input, #changelist-filter-close)")) {
    const variable = variableOf(control);
    Object.assign(control, { role: "button", tabIndex: 0, ariaLabel: names()[variable] ?? control.ariaLabel });
    if (variable) control.setAttribute("x-bind:aria-expanded", `String(Boolean(${variable}))`);
  }
  // An icon is a word in a font of pictures, which a screen reader would read out.
  for (const icon of document.querySelectorAll(".material-symbols-outlined:not([role])")) {
    icon.ariaHidden = "true";
    const holder = icon.parentElement;
    if (holder.matches("div[title]:not([role])")) Object.assign(holder, { role: "img", ariaLabel: holder.title });
  }
  for (const each of document.querySelectorAll("#searchbar, #searchbar-submit")) each.ariaLabel = names().search;
  for (const each of document.querySelectorAll("[data-simplebar]")) each.dataset.simplebarAriaLabel = names().scrolling;
  document.getElementById("main")?.setAttribute("role", "main");
  document.getElementById("content")?.setAttribute("tabindex", "-1");
});

// Not every browser lets Tab stop at a box that scrolls.
function offerScrollers() {
  for (const box of document.querySelectorAll(SCROLLERS)) {
    const overflows = box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight;
    if (overflows && getComputedStyle(box).overflowX === "auto") box.tabIndex = 0;
  }
}
for (const event of ["load", "resize", "toggle"]) addEventListener(event, offerScrollers, true);

// A menu or sheet that a key has opened takes the focus. Escape, or leaving it, closes it.
let popup;

function panelOf(control, variable) {
  if (variable === "sidebarMobileOpen") return document.getElementById("nav-sidebar");
  return variable !== "navigationOpen" && document.querySelector(`[x-show="${variable}"]`);
}

async function enter(control) {
  const variable = variableOf(control);
  const panel = variable && Alpine.$data(control)[variable] && panelOf(control, variable);
  if (!panel) return;
  const opened = (popup = { control, variable, panel, outer: popup?.panel.contains(control) ? popup : undefined });
  while (popup === opened && Alpine.$data(control)[variable] && !panel.checkVisibility()) await new Promise(requestAnimationFrame);
  if (popup === opened) stopsIn(panel).find((each) => !each.matches(".simplebar-content-wrapper"))?.focus();
}

function closePopup() {
  Alpine.$data(popup.control)[popup.variable] = false;
  popup = popup.outer;
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Escape" && popup) {
    const { control } = popup;
    closePopup();
    control.focus();
  } else if ((key === "Enter" || key === " ") && target.matches("[role=button][x-on\\:click]")) {
    event.preventDefault();
    target.click();
    if (popup?.variable === variableOf(target) && popup && !Alpine.$data(target)[popup.variable]) {
      popup.control.focus();
      popup = popup?.outer;
    } else enter(target);
  }
});

document.addEventListener("focusin", ({ target }) => {
  while (popup && target !== popup.control && !popup.panel.contains(target)) closePopup();
});

// Put a newer part in the place of an older one, with the same folds open, scrolled as far, and the focus where it was.
function replacePart(old, part) {
  const focused = old.contains(document.activeElement) && document.activeElement;
  const place = stopsIn(old).indexOf(focused);
  const pairs = (selector) => {
    const before = old.querySelectorAll(selector);
    return [...part.querySelectorAll(selector)].slice(0, before.length).map((each, index) => [before[index], each]);
  };
  for (const [before, fold] of pairs("details")) fold.open = before.open;
  const scrolled = pairs(SCROLLERS).map(([before, box]) => [box, before.scrollLeft, before.scrollTop]);
  old.replaceWith(part);
  for (const [box, left, top] of scrolled) box.scrollTo(left, top);
  offerScrollers();
  if (!focused) return;

  // Never a neighbour in place of a control that is gone: the next Enter would then do something else.
  const identity = (each) => [each.tagName, each.id, each.form?.elements.control?.value, ...["href", "name", "value"].map((name) => each.getAttribute(name))].join();
  const stops = stopsIn(part);
  const same = [stops[place], ...stops].find((each) => each && identity(each) === identity(focused));
  if (same?.matches("input[type=text], input:not([type]), textarea")) same.value = focused.value;
  if (!same) part.tabIndex = -1;
  (same ?? part).focus({ preventScroll: true });
}
