// Is anything wrong? Alerts, and each device in three figures.
"use strict";

const FIRST_ALERTS = 5;

function deviceCard(device) {
  const figure = (name, value, detail, values) =>
    h("div", h("span.faint", name), h("b", value || "–"), h("small", detail), sparkline(values));
  const mean = (name, { values, cases }, unit, kind) =>
    figure(name, amount(values.at(-1), unit), cases ? `${kind} of ${WHOLE.format(cases)}` : "not measured", values);
  const rates = device.expected.map((expected, night) => (expected ? device.passed[night] / expected : null));
  const [passed, expected] = [device.passed.at(-1), device.expected.at(-1)];
  const others = Object.entries(device.others).map(([name, cases]) => `, ${WHOLE.format(cases)} ${name}`);
  return h(
    device.others.missing ? "section.card.open" : "section.card",
    h("h3", link("series", { device: device.name }, device.name)),
    h("p.faint", `Last run ${nightName(device, device.last)}`, device.software.torch && ` · torch ${device.software.torch}`),
    h(
      "div.figures",
      figure("Pass rate", share(passed, expected), [`${WHOLE.format(passed)} of ${WHOLE.format(expected)}`, others], rates),
      mean("Speedup", device.speedup, "x", "geomean"),
      mean("Compile time", device.compileTime, "s", "mean"),
    ),
  );
}

function firstAlerts(status) {
  const found = DATA.alerts.filter((alert) => alert.status === status);
  return [
    found.slice(0, FIRST_ALERTS).map((alert) => alertCard(alert)),
    found.length > FIRST_ALERTS && h("p", link("alerts", { status }, `All ${count(found.length, `${status} alert`)}`)),
  ];
}

function overviewView() {
  const newest = Math.max(...DATA.devices.map((device) => Date.parse(device.times.at(-1)) || 0));
  const age = newest ? Math.floor((Date.now() - newest) / 864e5) : 0;
  const nights = Math.max(...DATA.devices.map((device) => device.commits.length));
  const [tone, sign] = { fail: ["bad", "▲"], inconclusive: ["unsure", "?"], pass: ["good", "✓"] }[DATA.verdict];
  const unsure = DATA.series.filter((series) => series.status === "inconclusive").length;
  return {
    title: DATA.headline,
    top: [
      h(`h1.${tone}`, `${sign} ${DATA.headline}`),
      h("p.faint", `${count(DATA.judged, "series", "series")} on ${count(DATA.devices.length, "device")}, ${count(nights, "run")}`),
      age > 2 && h("p.unsure", `? The newest results are ${count(age, "day")} old.`),
      DATA.notes.map((note) => h("p.unsure", note)),
      firstAlerts("open"),
      DATA.alerts.some((alert) => alert.status === "suspected") && [h("h2", "Suspected, and not confirmed yet"), firstAlerts("suspected")],
      unsure > 0 && h("p", link("series", { status: "inconclusive" }, `${count(unsure, "series is", "series are")} inconclusive`)),
      h("h2", "Devices"),
      h("div.devices", DATA.devices.map(deviceCard)),
    ],
  };
}
