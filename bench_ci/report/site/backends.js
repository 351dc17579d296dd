// Backends as ratios to eager, for each device, suite and set of other settings.
"use strict";

const geomean = (values) => (values.length ? Math.exp(values.reduce((sum, one) => sum + Math.log(one), 0) / values.length) : null);
const currentSeries = (of, metric) => of?.series.find((series) => series.metric === metric && series.current && series.value > 0);

/** Above 1 is better than eager. A latency without an eager case has the speedup that was measured with it. */
function ratioToEager(of, metric) {
  const [own, eager] = [of, of.device.cases[of.eager]].map((one) => currentSeries(one, metric));
  if (own && eager && own.unit === eager.unit) return own.better === "lower" ? eager.value / own.value : own.value / eager.value;
  return (metric === "latency" && currentSeries(of, "speedup")?.value) || null;
}

function backendSummary(byBackend, metric) {
  const mean = (kind, average, unit, read) => ([, cases]) => {
    const values = cases.map(read).filter(Boolean);
    return values.length ? [amount(average(values), unit), h("small", `${kind} of ${WHOLE.format(values.length)}`)] : "–";
  };
  const passRate = ([, cases]) => {
    const expected = cases.filter((one) => one.outcome && one.outcome !== "skipped");
    const passed = expected.filter((one) => one.outcome === "passed");
    return [share(passed.length, expected.length), h("small", `${WHOLE.format(passed.length)} of ${WHOLE.format(expected.length)}`)];
  };
  const plainMean = (values) => values.reduce((sum, one) => sum + one) / values.length;
  const ratios = (name) => mean("geomean", geomean, "x", (of) => ratioToEager(of, name));
  const columns = [
    ["Backend", ([name]) => h("b", name)],
    ["Pass rate", passRate, true],
    [metric === "latency" ? "Speedup" : metric, ratios(metric), true],
    ["Compile time", mean("mean", plainMean, "s", (of) => currentSeries(of, "compilation_time")?.value), true],
    metric !== "peak_memory" && ["Memory ratio", ratios("peak_memory"), true],
  ];
  return table(columns.filter(Boolean), [...byBackend]);
}

function backendGroup(cases, metric) {
  const [{ device, suite, shared }] = cases;
  const byBackend = groupBy(cases, (one) => one.backend);
  const cell = (of, text) => {
    const series = of?.series.find((one) => one.metric === metric) ?? of?.series[0];
    return series ? [seriesLink(series, text(series) || "–"), staleness(series)] : "–";
  };
  const eagerValue = (series) => series.current && series.metric === metric && amount(series.value, series.unit);
  const columns = [
    ["Model", ([first]) => first.model],
    ["eager", ([first]) => cell(device.cases[first.eager], eagerValue), true],
    ...[...byBackend.keys()].map((name) => [
      name,
      (row) => cell(row.find((one) => one.backend === name), ({ of }) => amount(ratioToEager(of, metric), "x")),
      true,
    ]),
  ];
  const models = [...groupBy(cases, (one) => one.model).values()];
  return h(
    "section.card",
    h("h3", [suite, shared].filter(Boolean).join(" · ") || "Benchmarks"),
    h("p.faint", device.name),
    backendSummary(byBackend, metric),
    h("details", models.length <= PAGE_ROWS ? { open: "" } : {}, h("summary", count(models.length, "model")), table(columns, models)),
  );
}

function backendsView(query) {
  const compiled = DATA.devices.flatMap((device) => device.cases.filter((one) => one.backend));
  const suites = [...new Set(compiled.map((one) => one.suite).filter(Boolean))].sort();
  return {
    title: "Backends",
    top: [h("h1", "Backends against eager"), h("p.faint", "Each device's last run. Above 1× is better than eager. Means cover the cases that passed.")],
    fields: [
      searchField(query),
      suites.length > 0 && choiceField("Suite", "suite", query.get("suite"), ["", ...suites]),
      deviceField(query),
      choiceField("Metric", "metric", chosenMetric(query), METRICS),
    ],
    results(query) {
      const fits = searching(query);
      const found = compiled.filter((one) => allows(query, "suite", one.suite) && allows(query, "device", one.device.name) && fits(one));
      if (!found.length) return nothing(compiled.length ? "No cases match." : "No case has a backend other than eager.");
      const groups = [...groupBy(found, (one) => key(one.device.name, one.suite, one.shared)).values()];
      const [shown, pager] = paged(groups, "backends", query, PAGE_CARDS);
      return [shown.map((cases) => backendGroup(cases, chosenMetric(query))), pager];
    },
  };
}
