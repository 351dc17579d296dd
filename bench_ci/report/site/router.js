// From the address to a view. A view has a `title` and a `top`, and may have filter `fields` and their `results`.
"use strict";

const VIEWS = new Map([
  ["", overviewView],
  ["alerts", alertsView],
  ["alert", alertView],
  ["series", seriesView],
  ["chart", chartView],
  ["commits", commitsView],
  ["backends", backendsView],
  ["devices", devicesView],
]);
const SECTIONS = new Map([["alert", "alerts"], ["chart", "series"]]);
const main = document.querySelector("main");
let turn = 0;

function notFound(what) {
  return { title: "Not found", top: [h("h1", `There is no such ${what}`), h("p", link("", {}, "Back to the overview"))] };
}

async function showResults(view, query, holder) {
  const mine = ++turn;
  main.setAttribute("aria-busy", true);
  let content;
  try {
    content = await view.results?.(query);
  } catch (error) {
    content = h("p.card.bad", error.message);
  }
  // A slow answer must not replace that to a later question.
  if (mine !== turn) return;
  filled(holder, content);
  main.setAttribute("aria-busy", false);
}

function show() {
  const [, name, rest] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const query = new URLSearchParams(rest);
  const view = VIEWS.get(name)?.(query) ?? notFound("page");
  const holder = h("div.results");
  const form = view.fields && h("form", { role: "search" }, view.fields);
  if (form) {
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("input", () => {
      const fields = Object.fromEntries(new FormData(form));
      history.replaceState(null, "", address(name, fields));
      showResults(view, new URLSearchParams(fields), holder);
    });
  }
  closeCharts();
  filled(main, [view.top, form, holder]);
  document.title = `${view.title} · bench-ci`;
  for (const tab of document.querySelectorAll("nav a")) {
    if (tab.getAttribute("href") === address(SECTIONS.get(name) ?? name)) tab.setAttribute("aria-current", "page");
    else tab.removeAttribute("aria-current");
  }
  showResults(view, query, holder);
}

addEventListener("hashchange", () => {
  show();
  scrollTo(0, 0);
});
show();
