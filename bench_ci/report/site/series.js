// Finding a series, and one series over time.
"use strict";

function seriesView(query) {
  return {
    title: "Series",
    top: h("h1", "Series"),
    fields: [
      searchField(query),
      deviceField(query),
      metricField(query),
      choiceField("State", "status", query.get("status"), ["", ...STATUSES]),
    ],
    async results(query) {
      const found = matching(DATA.series, query)
        .filter((series) => series.status === (query.get("status") || series.status))
        .sort((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status));
      if (!found.length) return nothing("No series match.");
      const [shown, pager] = paged(found, "series", query);
      await loadValues(shown);
      const state = ({ status, latest }) => [
        mark(status),
        latest && h("small", `${percent(latest.new, latest.old)} since ${short(latest.commit)}`),
      ];
      const columns = [
        ["Case", subject],
        ["Latest", (series) => amount(series.value, series.unit), true],
        ["State", state],
        ["Over time", (series) => sparkline(series.values)],
      ];
      return [h("p.faint", count(found.length, "series", "series")), h("div.card", table(columns, shown)), pager];
    },
  };
}

function valuesTable(series) {
  const { device, values, unit } = series;
  const failures = new Map(device.failures.get(series.case));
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

function chartView(query) {
  const series = seriesByName.get(key(query.get("device"), query.get("case"), query.get("metric")));
  if (!series) return notFound("series");
  const { device, changes, unit } = series;
  const siblings = seriesOfCase.get(key(device.name, series.case)).filter((other) => other !== series);
  const elsewhere = DATA.devices
    .map((other) => other !== device && seriesByName.get(key(other.name, series.case, series.metric)))
    .filter(Boolean);
  const links = (label, others, text) =>
    others.length > 0 && h("p", label, others.map((other, place) => [place > 0 && ", ", seriesLink(other, text(other))]));
  const facts = [
    device.name,
    `${series.metric}, ${series.better} is better`,
    `latest ${amount(series.value, unit)}`,
    series.target !== null && `target ${amount(series.target, unit)}`,
  ];
  const legend = [
    !series.counted && "▒ nine in ten values of a level",
    series.target !== null && "╌ target",
    ...new Set(changes.filter((one) => one.kind !== "failure").map((one) => mark(one.verdict).textContent)),
    device.failures.has(series.case) && "✕ failed",
    series.redefined.length > 0 && "◇ benchmark redefined",
    "Drag to zoom, double-click to reset",
  ];
  const since = (change) => {
    const name = nightName(device, change.night);
    return FAILING.includes(change.verdict) ? link("alert", { commit: change.commit }, name) : name;
  };
  return {
    title: `${series.case} ${series.metric}`,
    top: [h("h1", series.case), h("p", mark(series.status), h("span.faint", ` · ${facts.filter(Boolean).join(" · ")}`))],
    async results() {
      await loadValues([series]);
      const rerun = device.reruns.get(series.case);
      return [
        h("div.card", chart(series), h("div.key", legend.filter(Boolean).map((words) => h("span", words)))),
        links("Other metrics: ", siblings, (other) => other.metric),
        links("Other devices: ", elsewhere, (other) => other.device.name),
        changes.length > 0 && [
          h("h2", "Changes"),
          h("div.card", table(changeColumns(changes, ["Since", since]), [...changes].reverse()), softwareLine(changes)),
        ],
        stepsTable(series),
        rerun && [h("h2", "Measure it again"), h("div.card", h("pre", rerun))],
        valuesTable(series),
      ];
    },
  };
}
