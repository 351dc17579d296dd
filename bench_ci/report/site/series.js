// Finding a series, and one series over time.
"use strict";

function latestValue({ value, unit, current, device, last }) {
  return [amount(value, unit) || "–", !current && value !== null && h("small", `at ${nightName(device, last)}`)];
}

function seriesView(query) {
  return {
    title: "Series",
    top: h("h1", "Series"),
    fields: [
      searchField(query),
      deviceField(query),
      metricField(query),
      choiceField("State", "status", query.get("status"), ["", ...DATA.statuses]),
    ],
    async results(query) {
      const found = matching(DATA.series, query)
        .filter((series) => series.status === (query.get("status") || series.status))
        .sort((a, b) => DATA.statuses.indexOf(a.status) - DATA.statuses.indexOf(b.status));
      if (!found.length) return nothing("No series match.");
      const [shown, pager] = paged(found, "series", query);
      await loadValues(shown);
      const state = ({ status, latest }) => [
        mark(status),
        latest && h("small", `${signed(latest.moved)} since ${short(latest.commit)}`),
      ];
      const columns = [
        ["Case", subject],
        ["Latest", latestValue, true],
        ["State", state],
        ["Over time", (series) => sparkline(series.values)],
      ];
      return [h("p.faint", count(found.length, "series", "series")), h("div.card", table(columns, shown)), pager];
    },
  };
}

function valuesTable(series) {
  const { device, values, unit } = series;
  const failures = series.of.failures;
  const nights = values.flatMap((value, night) => (value !== null || failures.has(night) ? [night] : [])).reverse();
  const value = (night) => (failures.has(night) ? mark(failures.get(night)) : amount(values[night], unit));
  const details = h("details", h("summary", "All values"));
  const columns = [["Run", (night) => nightName(device, night)], ["Value", value, true]];
  details.addEventListener("toggle", () => details.append(h("div.card", table(columns, nights))), { once: true });
  return details;
}

function stepsTable(series) {
  const steps = stepsOf(series).reverse().slice(0, PAGE_ROWS);
  const columns = [
    ["Since", (step) => nightName(series.device, step.night)],
    ["Before", (step) => amount(step.old, series.unit), true],
    ["After", (step) => amount(step.new, series.unit), true],
    ["Change", (step) => percent(step.new, step.old), true],
  ];
  return steps.length > 0 && [h("h2", "Newest steps"), h("div.card", table(columns, steps))];
}

/** A chart, and beside it how the work of one call changed at each of these changes. */
function chartAndWork(series, changes) {
  const told = changes.filter((change) => change.work_changes.length > 0);
  const work = (change) => [
    h("p.faint", `${short(change.good)} → ${short(change.bad)}`),
    h("ul", change.work_changes.map((line) => h("li", withCode(line)))),
  ];
  const alike = changes.filter((change) => change.sameWork);
  return h(
    "div.beside",
    series.value === null ? h("p.faint", "It has never given a value.") : chart(series),
    told.length + alike.length > 0 &&
      h(
        "aside",
        h("h3", "What changed in the work"),
        told.map(work),
        alike.map((change) => h("p.faint", `${short(change.good)} → ${short(change.bad)}: the same calls and counts.`)),
      ),
  );
}

function chartView(query) {
  const series = seriesByName.get(key(query.get("device"), query.get("case"), query.get("metric")));
  if (!series) return notFound("series");
  const { device, of, unit } = series;
  const changes = [...series.changes].reverse();
  const siblings = of.series.filter((other) => other !== series);
  const elsewhere = DATA.devices
    .map((other) => other !== device && seriesByName.get(key(other.name, series.case, series.metric)))
    .filter(Boolean);
  const links = (label, others, text) =>
    others.length > 0 && h("p", label, others.map((other, place) => [place > 0 && ", ", seriesLink(other, text(other))]));
  const facts = [
    device.name,
    `${series.metric}, ${series.better} is better`,
    series.value !== null && `latest ${amount(series.value, unit)}${series.current ? "" : ` at ${nightName(device, series.last)}`}`,
    series.target !== undefined && `target ${amount(series.target, unit)}`,
  ];
  const since = (change) => {
    const name = nightName(device, change.night);
    return DATA.alerts.some((alert) => alert.changes.includes(change)) ? link("alert", { commit: change.commit }, name) : name;
  };
  return {
    title: `${series.case} ${series.metric}`,
    top: [h("h1", series.case), h("p", mark(series.status), h("span.faint", ` · ${facts.filter(Boolean).join(" · ")}`))],
    async results() {
      await loadValues([series]);
      const open = changes.find((change) => ["open", "suspected"].includes(change.status) && change.actions);
      return [
        h("div.card", chartAndWork(series, changes.slice(0, FIRST_CHANGES))),
        links("Other metrics: ", siblings, (other) => other.metric),
        links("Other devices: ", elsewhere, (other) => other.device.name),
        changes.length > 0 && [
          h("h2", "Changes"),
          h("div.card", table(changeColumns(changes, ["Since", since]), changes), softwareLine(changes)),
        ],
        stepsTable(series),
        (open || of.rerun) && [
          h("h2", "Commands"),
          h("div.card", open ? [commitRange(open), open.actions.map(command)] : command(["rerun", of.rerun])),
        ],
        valuesTable(series),
      ];
    },
  };
}
