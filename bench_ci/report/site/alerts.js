// Alerts: in brief, in a list, and one with the commands for each of its cases.
"use strict";

const FIRST_CHANGES = 3;
const PAGE_CARDS = 20;

/** `names` in backquotes as code. */
const withCode = (line) => line.split("`").map((part, place) => (place % 2 ? h("code", part) : part));

function changeColumns(changes, first, withWork = false) {
  const state = (change) => {
    const remarks = [change.kind === "drift" && "slow drift", ...change.remarks, ...(withWork ? change.work_changes : [])];
    const back = change.recovered_at && `at ${short(change.recovered_at)}`;
    return [mark(change.state), h("small", withCode([back, ...remarks].filter(Boolean).join("; ")))];
  };
  const numbers = changes.some((change) => change.new !== null);
  return [
    first,
    ["State", state],
    numbers && ["Before", (change) => amount(change.old, change.unit), true],
    numbers && ["After", (change) => amount(change.new, change.unit), true],
    numbers && ["Change", (change) => [signed(change.moved), change.paired && h("small", "paired")], true],
    changes.some((change) => change.eager_ratio) && ["Eager", (change) => percent(change.eager_ratio, 1), true],
  ].filter(Boolean);
}

function softwareLine(changes) {
  const words = changes.flatMap((change) =>
    Object.entries(change.software).map(([name, [old, now]]) => `${name} ${old || "none"} → ${now || "none"}`),
  );
  return words.length > 0 && h("p", `Software: ${[...new Set(words)].join(", ")}`);
}

function commitRange({ good, bad, culprit, addresses = {} }) {
  const end = (label, name, address) =>
    name && h("span", h("span.faint", label), outside(address, h("code", short(name))), copyButton(name, `the ${label.toLowerCase()} commit`));
  return h(
    "div.range",
    end("Last good", good, addresses.good),
    end("First bad", bad, addresses.bad),
    end("Bisected", culprit, addresses.culprit),
    addresses.range && outside(addresses.range, `The commits between, on ${new URL(addresses.range).host}`),
    good && good !== bad && link("commits", { a: good, b: bad }, "Side by side"),
  );
}

function alertFacts(alert) {
  const back = [short(alert.recovered_at), day(alert.recovered_time)].filter(Boolean).join(", ");
  const since = [short(alert.commit), day(alert.time)].filter(Boolean).join(", ");
  return h("p.faint", `Since ${since} · ${count(alert.changes.length, "change")} · ${alert.status}`, back && ` at ${back}`);
}

function alertCard(alert, changes = alert.changes) {
  const shown = changes.slice(0, FIRST_CHANGES);
  const rest = alert.changes.length - shown.length;
  return h(
    `section.card.${alert.status}`,
    h("h3", link("alert", { commit: alert.commit }, alert.heading)),
    alertFacts(alert),
    commitRange(shown[0]),
    table(changeColumns(shown, ["Case", (change) => subject(change, change.series)], true), shown),
    softwareLine(alert.changes),
    h("p", link("alert", { commit: alert.commit }, rest > 0 ? `${WHOLE.format(rest)} more, and the commands` : "The commands")),
  );
}

function alertsView(query) {
  const statuses = new Set(DATA.alerts.map((alert) => alert.status));
  return {
    title: "Alerts",
    top: h("h1", "Alerts"),
    fields: [searchField(query), choiceField("State", "status", query.get("status"), ["", ...statuses])],
    results(query) {
      const search = searching(query);
      const fits = (change) => search(change.of, `${change.commit} ${change.metric}`);
      const found = DATA.alerts.filter((one) => allows(query, "status", one.status) && one.changes.some(fits));
      const [shown, pager] = paged(found, "alerts", query, PAGE_CARDS);
      return found.length ? [shown.map((alert) => alertCard(alert, alert.changes.filter(fits))), pager] : nothing("No alerts.");
    },
  };
}

/** The changes of one case on one device. They share its commands, unless their ranges differ. */
function caseCard(changes) {
  const [worst] = changes;
  const ranges = [...groupBy(changes, (change) => key(change.good, change.bad)).values()].map(([first]) => first);
  const steps = ranges.flatMap((change) => change.actions);
  return h(
    `section.card.${worst.status}`,
    h("h3", seriesLink(worst.series, worst.case)),
    h("p.faint", worst.device.name),
    commitRange(worst),
    table(changeColumns(changes, ["Metric", (change) => seriesLink(change.series, change.metric)]), changes),
    [...new Map(steps.map((step) => [key(...step), step])).values()].map(command),
    chartAndWork(worst.series, [worst]),
  );
}

function alertView(query) {
  const commits = named(DATA.alerts.map((alert) => alert.commit), query.get("commit"));
  const found = DATA.alerts.filter((alert) => commits.includes(alert.commit));
  if (!found.length) return notFound("alert");
  if (found.length > 1) return { title: "Alerts", top: [h("h1", "Several alerts begin like that"), found.map((one) => alertCard(one))] };
  const [alert] = found;
  const [shown, pager] = paged([...groupBy(alert.changes, (change) => change.of).values()], "alert", query, PAGE_CARDS);
  return {
    title: alert.heading,
    top: [h("h1", alert.heading), alertFacts(alert), softwareLine(alert.changes)],
    async results() {
      await loadValues(shown.map(([worst]) => worst.series));
      const accepting = alert.accept && h("div.card", command([`if it is intended, add this line to ${DATA.acceptedFile}`, alert.accept]));
      return [shown.map(caseCard), pager, accepting];
    },
  };
}
