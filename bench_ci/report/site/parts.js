// The pieces of every view. Names reach the page only as text nodes, never as markup.
"use strict";

const PAGE_ROWS = 50;

/** h("p.faint", {title: "…"}, "text", child): the attributes may be left out, and empty children are. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) element.setAttribute(name, value);
  }
  return filled(element, children);
}

function filled(element, children) {
  element.replaceChildren(...[children].flat(Infinity).filter(Boolean));
  return element;
}

function address(view, fields = {}) {
  const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value)).toString();
  return `#/${view}${query && "?"}${query}`;
}

const link = (view, fields, ...text) => h("a", { href: address(view, fields) }, text);
const seriesLink = (series, text) =>
  link("chart", { device: series.device.name, case: series.case, metric: series.metric }, text);

// Each has a sign and a word, so that colour is never needed.
const MARKS = new Map([
  ["regressed", ["bad", "▲"]],
  ["wrong", ["bad", "✕"]],
  ["error", ["bad", "✕"]],
  ["missing", ["bad", "∅"]],
  ["known failure", ["unsure", "✕"]],
  ["suspected", ["unsure", "△"]],
  ["inconclusive", ["unsure", "?"]],
  ["improved", ["good", "▽"]],
  ["recovered", ["good", "✓"]],
]);

function mark(status) {
  const [tone, sign] = MARKS.get(status) ?? ["faint", "–"];
  return h(`span.mark.${tone}`, `${sign} ${status}`);
}

/** Columns are [heading, cell of a row, whether it is a number]. */
function table(columns, rows) {
  const kind = (tag, isNumber) => (isNumber ? `${tag}.number` : tag);
  const head = columns.map(([heading, , isNumber]) => h(kind("th", isNumber), { scope: "col" }, heading));
  const body = rows.map((row) =>
    h("tr", columns.map(([heading, cell, isNumber]) => h(kind("td", isNumber), { "data-column": heading }, cell(row)))),
  );
  return h("div.scroll", h("table.rows", h("thead", h("tr", head)), h("tbody", body)));
}

/** The rows of the page that the address names, and the links to its neighbours. */
function paged(rows, view, query, size = PAGE_ROWS) {
  const pages = Math.max(Math.ceil(rows.length / size), 1);
  const page = Math.min(Math.max(parseInt(query.get("page")) || 1, 1), pages);
  const to = (other, text) => link(view, { ...Object.fromEntries(query), page: other }, text);
  const links = [page > 1 && [to(page - 1, "← Previous"), " · "], `Page ${page} of ${pages}`];
  const pager = pages > 1 && h("p", links, page < pages && [" · ", to(page + 1, "Next →")]);
  return [rows.slice((page - 1) * size, page * size), pager];
}

function field(label, name, control) {
  control.name = name;
  return h("label", label, control);
}

const searchField = (query) =>
  field("Search", "q", h("input", { type: "search", value: query.get("q") ?? "", placeholder: "any words" }));

/** Choices are values, or [value, text]. One that the address names is offered even if it no longer exists. */
function choiceField(label, name, chosen, choices) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice || "all"]));
  if (chosen && !pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
  const select = h("select", pairs.map(([value, text]) => h("option", { value }, text)));
  select.value = chosen ?? "";
  return field(label, name, select);
}

const METRICS = [...new Set(DATA.series.map((series) => series.metric))].sort();
const SEVERAL_DEVICES = DATA.devices.length > 1;
const metricField = (query) => choiceField("Metric", "metric", query.get("metric"), ["", ...METRICS]);
const deviceField = (query) =>
  SEVERAL_DEVICES &&
  choiceField("Device", "device", query.get("device"), ["", ...DATA.devices.map((device) => device.name)]);

const chosenMetric = (query) => query.get("metric") || (METRICS.includes("latency") ? "latency" : METRICS[0]);

/** A case with its metric and device beneath. */
function subject(one, series = one) {
  const detail = [one.metric, SEVERAL_DEVICES && one.device.name].filter(Boolean).join(" · ");
  return [seriesLink(series, one.case), h("small", detail)];
}

/** Why a series' latest value is not of its device's last run. Nothing if it is. */
function staleness(series) {
  if (series.current) return null;
  const when = series.value !== null && h("small", `last at ${nightName(series.device, series.last)}`);
  return [h("small", mark(["", "passed"].includes(series.of.outcome) ? "stale" : series.of.outcome)), when];
}

const outside = (address, ...text) => (address ? h("a", { href: address, rel: "noreferrer" }, text) : text);

function button(text, label, action) {
  const element = h("button", { type: "button", "aria-label": label }, text);
  element.addEventListener("click", () => action(element));
  return element;
}

function copyButton(text, label) {
  return button("Copy", `Copy ${label}`, async (element) => {
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      // A page that is served over plain HTTP has no navigator.clipboard.
      const holder = element.parentNode.appendChild(h("pre", text));
      getSelection().selectAllChildren(holder);
      const copied = document.execCommand("copy");
      holder.remove();
      if (!copied) return filled(element, "Cannot copy");
    }
    filled(element, "Copied");
    setTimeout(() => filled(element, "Copy"), 2000);
  });
}

const sentence = (words) => words[0].toUpperCase() + words.slice(1);

function command([label, text]) {
  return [h("p.label", sentence(label)), text && h("div.command", h("pre", text), copyButton(text, `the command: ${label}`))];
}

const nothing = (words) => h("p.card.faint", words);
