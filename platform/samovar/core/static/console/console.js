// Small helpers for the console's pages. Every text that they show comes translated, in a data attribute.
"use strict";

// The server draws every time, and reads every day, in this zone.
const browserZone = `${Intl.DateTimeFormat().resolvedOptions().timeZone ?? ""}|${-new Date().getTimezoneOffset()}`;
document.cookie = `samovar_zone=${browserZone}; path=/; max-age=31536000; samesite=lax`;

// Another tab may choose another tenant, so each request to REST names the one that this page shows.
function tenantHeader() {
  const shown = document.querySelector(".c-tenants [aria-current]");
  return shown ? { "X-Console-Tenant": shown.value } : {};
}

document.addEventListener("click", async ({ target }) => {
  const copy = target.closest("[data-copy]");
  if (copy) {
    const text = copy.previousElementSibling;
    getSelection().selectAllChildren(text); // all that can be done on plain HTTP, where there is no clipboard
    await navigator.clipboard?.writeText(text.textContent).then(() => (copy.textContent = copy.dataset.copy), () => {});
  }
  const all = target.closest("[data-submit-all]");
  if (all) document.querySelectorAll(all.dataset.submitAll).forEach((form) => form.requestSubmit());
});

// The theme hides the page until its script has run, and a browser gives up on a hidden field's autofocus.
addEventListener("load", () => {
  if (document.activeElement === document.body) document.querySelector("[autofocus]")?.focus();
});

// The second click of a double click sends nothing. If a form does arrive twice, the server repeats its first answer.
const sentAt = new WeakMap();
document.addEventListener("submit", (event) => {
  if (!event.target.matches("[method=post]:not([data-answer])")) return;
  if (event.timeStamp - sentAt.get(event.target) < 3000) event.preventDefault();
  else sentAt.set(event.target, event.timeStamp);
});

// A page that Back has brought out of the browser's memory is shown anew, so its forms are no repeats.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  for (const form of document.querySelectorAll("form[method=post]")) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "_shown", value: Date.now() }));
  }
});

// A form with data-answer shows the server's answer in its <output>.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-answer]")) return;
  event.preventDefault();
  const [output, button] = [form.querySelector("output"), form.querySelector("button")];
  if (button.ariaDisabled) return; // a button that is really disabled loses the focus
  [output.textContent, button.ariaDisabled] = [form.dataset.waiting, "true"];
  const body = new FormData(form);
  body.append("_shown", Date.now()); // to ask again is no repeat
  const { page, fault } = await load(form.action, { method: "POST", body });
  output.replaceChildren(...(page ? page.body.childNodes : [form.dataset.failed]));
  sayStale(fault === "session" ? fault : undefined);
  button.ariaDisabled = null;
});

// A page with #live follows the server. A part with data-replace is replaced when it changes, or, if that attribute
// has a value, when the value does, so that what is being typed in it survives. One with data-append grows.
const editionOf = (part) => part.dataset.replace || part.outerHTML;
let updatedAt = new Date();
document.addEventListener("DOMContentLoaded", async () => {
  const editions = new Map([...document.querySelectorAll("[data-replace]")].map((part) => [part.id, editionOf(part)]));
  let live = document.getElementById("live");
  while (live) {
    await new Promise((resolve) => setTimeout(resolve, live.dataset.seconds * 1000));
    if (document.hidden) continue;
    const { page, fault } = await load(live.dataset.url, { signal: AbortSignal.timeout(30_000) });
    sayStale(fault);
    if (fault) continue;
    for (const part of page.querySelectorAll("[data-replace]")) {
      if (editions.get(part.id) === editionOf(part)) continue;
      editions.set(part.id, editionOf(part));
      replacePart(document.getElementById(part.id), part);
    }
    for (const part of page.querySelectorAll("[data-append]")) {
      document.getElementById(part.id).append(...part.children);
    }
    [live, updatedAt] = [page.getElementById("live"), new Date()];
  }
});

// Show the notice that says why the page has stopped following the server, or none.
function sayStale(fault) {
  const time = document.querySelector(`#stale [data-cause="${fault}"] time`);
  // Swedish writes 2026-01-31 17:05:00, as the pages do in every language.
  const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short" };
  const shown = `${updatedAt.toLocaleDateString("sv")} ${updatedAt.toLocaleTimeString("sv", clock)}`;
  if (time && time.textContent !== shown) time.textContent = shown;
  document.querySelector("#stale a").href = location.pathname + location.search;
  for (const notice of document.querySelectorAll("#stale > *")) notice.hidden = notice.dataset.cause !== fault;
}

// The page at this address, or the fault: "session", "refused" or "server".
async function load(url, options) {
  try {
    const response = await fetch(url, options);
    if (response.redirected) return { fault: new URL(response.url).pathname.endsWith("/login/") ? "session" : "refused" };
    if (!response.ok) return { fault: [403, 404].includes(response.status) ? "refused" : "server" };
    return { page: new DOMParser().parseFromString(await response.text(), "text/html") };
  } catch {
    return { fault: "server" };
  }
}
