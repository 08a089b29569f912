// Search as you type. The server draws the results, and the address always holds the whole search.
"use strict";

(() => {
  const PAUSE_MS = 150;
  const form = document.getElementById("memory-search");
  const box = document.getElementById("memory-query");
  const results = document.getElementById("memory-results");
  let timer, request, composing;

  async function search() {
    clearTimeout(timer);
    request?.abort();
    const { signal } = (request = new AbortController());
    const asked = [...new FormData(form)].filter(([name, value]) => value && !(name === "mode" && value === "literal"));
    const address = location.pathname + (asked.length ? `?${new URLSearchParams(asked)}` : "");
    history.replaceState(null, "", address);
    results.ariaBusy = "true";
    try {
      const response = await fetch(address, { signal, headers: { "X-Results-Only": "1", ...tenantHeader() } });
      if (response.redirected) return location.reload(); // signed out meanwhile
      if (!response.ok) throw new Error(response.statusText);
      results.replaceChildren(...new DOMParser().parseFromString(await response.text(), "text/html").body.childNodes);
    } catch {
      if (signal.aborted) return;
      results.textContent = form.dataset.failed;
    }
    results.ariaBusy = "false";
  }

  function searchSoon() {
    clearTimeout(timer);
    if (!composing) timer = setTimeout(search, PAUSE_MS);
  }

  // While an input method is composing, the box holds pinyin and the keys are the input method's.
  form.addEventListener("compositionstart", () => ((composing = true), clearTimeout(timer)));
  form.addEventListener("compositionend", () => ((composing = false), searchSoon()));
  form.addEventListener("input", searchSoon);
  form.addEventListener("submit", (event) => (event.preventDefault(), composing || search()));

  document.addEventListener("keydown", (event) => {
    if (composing || event.isComposing || event.keyCode === 229 || event.altKey || event.ctrlKey || event.metaKey) return;
    const stops = [box, ...results.querySelectorAll(".m-hit")];
    const here = stops.indexOf(event.target);
    const typing = event.target.matches("input, select, textarea");
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && here >= 0) stops[here + step]?.focus();
    else if ((event.key === "/" && !typing) || (event.key === "Escape" && here > 0)) (box.focus(), box.select());
    else return;
    event.preventDefault();
  });

  // The page was drawn before the server knew the zone, or somebody has typed before this script ran.
  if ((form.dataset.zone !== browserZone && location.search) || box.value !== box.defaultValue) search();
  box.setSelectionRange(box.value.length, box.value.length);
})();
