// Is anything wrong? Alerts, and each device in three figures.
"use strict";

const FIRST_ALERTS = 5;
const FIRST_CHANGES = 3;

function changeColumns(changes, first) {
  const closed = (change) => (change.verdict === "improved" ? "undone" : "recovered");
  const state = (change) => [
    mark(change.status === "open" ? change.verdict : change.status.replace("recovered", closed(change))),
    h("small", [change.kind === "drift" && "slow drift", change.reason, ...change.work_changes].filter(Boolean).join("; ")),
  ];
  const numbers = changes.some((change) => change.new !== null);
  return [
    first,
    ["State", state],
    numbers && ["Before", (change) => amount(change.old, change.unit), true],
    numbers && ["After", (change) => amount(change.new, change.unit), true],
    numbers && ["Change", (change) => percent(change.new, change.old), true],
    changes.some((change) => change.eager_ratio) && ["Eager", (change) => percent(change.eager_ratio, 1), true],
  ].filter(Boolean);
}

function softwareLine(changes) {
  const words = changes.flatMap((change) =>
    Object.entries(change.software).map(([name, [old, now]]) => `${name} ${old || "none"} → ${now || "none"}`),
  );
  return words.length > 0 && h("p", `Software: ${[...new Set(words)].join(", ")}`);
}

function alertCard(alert, shown, whole = false) {
  const [{ good, bad, rerun, bisect }] = alert.changes;
  const rest = alert.changes.length - shown.length;
  const when = [alert.time && day(alert.time), count(alert.changes.length, "change"), alert.status].filter(Boolean);
  const range = good && good !== bad && [" · between ", link("commits", { a: good, b: bad }, `${short(good)} and ${short(bad)}`)];
  return h(
    `section.card.${alert.status}`,
    !whole && h("h3", link("alert", { commit: alert.commit }, `Since ${short(alert.commit)}`)),
    h("p.faint", when.join(" · "), range),
    table(changeColumns(shown, ["Case", (change) => subject(change, change.series ?? null)]), shown),
    softwareLine(alert.changes),
    !whole && rest > 0 && h("p", link("alert", { commit: alert.commit }, `and ${WHOLE.format(rest)} more`)),
    whole && rerun && h("pre", rerun),
    whole && bisect && [h("p", "To find the commit:"), h("pre", bisect)],
  );
}

const briefCard = (alert) => alertCard(alert, alert.changes.slice(0, FIRST_CHANGES));

function deviceCard(device) {
  const figure = (name, value, detail, values) =>
    h("div", h("span.faint", name), h("b", value || "–"), h("small", detail), sparkline(values));
  const mean = (name, { values, cases }, unit, kind) =>
    figure(name, amount(values.at(-1), unit), cases ? `${kind} of ${WHOLE.format(cases)}` : "not measured", values);
  const rates = device.attempted.map((attempted, night) => (attempted ? device.passed[night] / attempted : null));
  // Rounded down, so that one failure in a thousand is not 100%.
  const rate = rates.at(-1) !== null && `${Math.floor((100 * device.passed.at(-1)) / device.attempted.at(-1))}%`;
  const passed = `${WHOLE.format(device.passed.at(-1))} of ${WHOLE.format(device.attempted.at(-1))}`;
  return h(
    "section.card",
    h("h3", link("series", { device: device.name }, device.name)),
    h("p.faint", `Last run ${nightName(device, device.commits.length - 1)}`, device.software.torch && ` · torch ${device.software.torch}`),
    h(
      "div.figures",
      figure("Pass rate", rate, passed + (device.unchecked ? `, ${WHOLE.format(device.unchecked)} unchecked` : ""), rates),
      mean("Speedup", device.speedup, "x", "geomean"),
      mean("Compile time", device.compileTime, "s", "mean"),
    ),
  );
}

function overviewView() {
  const open = DATA.alerts.filter((alert) => alert.status === "open");
  const newest = DATA.devices.map((device) => device.times.at(-1)).sort().at(-1);
  const age = newest ? Math.floor((Date.now() - new Date(newest)) / 864e5) : 0;
  const nights = Math.max(...DATA.devices.map((device) => device.commits.length));
  let heading = h("h1.good", "✓ No open alerts");
  if (open.length) heading = h("h1.bad", `▲ ${count(open.length, "open alert")}`);
  else if (!DATA.devices.some((device) => device.passed.at(-1))) heading = h("h1.bad", "∅ Nothing was measured in the last run");
  else if (nights < DATA.fewestNights) heading = h("h1", "No open alerts, but too few runs to judge timings");
  return {
    title: open.length ? count(open.length, "open alert") : "Overview",
    top: [
      heading,
      h("p.faint", `${count(DATA.series.length, "series", "series")} on ${count(DATA.devices.length, "device")}, ${count(nights, "run")}`),
      age > 2 && h("p.unsure", `? The newest results are ${count(age, "day")} old.`),
      DATA.notes.map((note) => h("p.unsure", note)),
      open.slice(0, FIRST_ALERTS).map(briefCard),
      open.length > FIRST_ALERTS && h("p", link("alerts", {}, `All ${count(open.length, "open alert")}`)),
      h("h2", "Devices"),
      h("div.devices", DATA.devices.map(deviceCard)),
    ],
  };
}

function alertsView(query) {
  return {
    title: "Alerts",
    top: h("h1", "Alerts"),
    fields: [searchField(query), choiceField("State", "status", query.get("status"), ["", "open", "accepted", "recovered", "ended"])],
    results(query) {
      const words = (query.get("q") ?? "").toLowerCase().split(/\s+/);
      const fits = (one) => words.every((word) => `${one.commit} ${one.case} ${one.metric} ${one.device.name}`.toLowerCase().includes(word));
      const found = DATA.alerts.filter((one) => one.status === (query.get("status") || one.status) && one.changes.some(fits));
      const [shown, pager] = paged(found, "alerts", query, 20);
      const cards = shown.map((alert) => alertCard(alert, alert.changes.filter(fits).slice(0, FIRST_CHANGES)));
      return found.length ? [cards, pager] : nothing("No alerts.");
    },
  };
}

function alertView(query) {
  const alert = DATA.alerts.find((alert) => alert.commit === query.get("commit"));
  if (!alert) return notFound("alert");
  const [shown, pager] = paged(alert.changes, "alert", query);
  const title = `Alert since ${short(alert.commit)}`;
  return { title, top: [h("h1", title), alertCard(alert, shown, true), pager] };
}
