// Two commits side by side, and devices side by side.
"use strict";

/** Every commit once, newest first, as [name, text]. */
function allCommits() {
  const runs = DATA.devices.flatMap((device) => device.commits.map((name, night) => [name, device, night]));
  runs.sort(([, one, first], [, other, second]) => one.times[first].localeCompare(other.times[second]) || first - second);
  return [...new Map(runs.reverse().map(([name, device, night]) => [name, nightName(device, night)]))];
}

/** A series at one commit: the median of its runs, or how it failed. */
function atCommit(series, nights) {
  const value = quantile(nights.map((night) => series.values[night]), 0.5);
  const failure = series.device.failures.get(series.case)?.find(([night]) => nights.includes(night))?.[1];
  return { value, failure, cell: () => (value === null && failure ? mark(failure) : amount(value, series.unit) || "–") };
}

function comparison(series, [first, second]) {
  const [a, b] = [atCommit(series, first), atCommit(series, second)];
  const [from, to] = [Math.min(first[0], second[0]), Math.max(first.at(-1), second.at(-1))];
  const between = (night) => from < night && night <= to;
  const lasting = series.changes.some((one) => between(one.night) && one.status !== "recovered" && one.verdict !== "pass");
  const row = { series, a, b, redefined: series.redefined.some(between), size: 0 };
  if (a.value !== null && b.value !== null && !row.redefined && a.value !== b.value) {
    row.direction = b.value > a.value === (series.better === "lower") ? "worse" : "better";
    row.size = Math.abs(Math.log(b.value / a.value)) || Infinity;
  }
  row.lasting = lasting && Boolean(row.direction);
  row.rank = a.failure !== b.failure ? 0 : row.lasting ? 1 : series.counted && row.direction ? 2 : 3;
  return row;
}

function commitsView(query) {
  const commits = allCommits();
  // An address may give the beginning of a hash.
  const pick = (given, usual) =>
    given ? ((commits.find(([name]) => name === given) ?? commits.find(([name]) => name.startsWith(given)))?.[0] ?? given) : usual[0];
  const chosen = (query) => [pick(query.get("a"), commits[1] ?? commits[0]), pick(query.get("b"), commits[0])];
  const [a, b] = chosen(query);
  return {
    title: "Commits",
    top: [h("h1", "Two commits"), h("p.faint", "Single runs are noisy. A difference is lasting where the history has a change between the two.")],
    fields: [choiceField("From", "a", a, commits), choiceField("To", "b", b, commits), searchField(query), deviceField(query), metricField(query)],
    async results(query) {
      const names = chosen(query);
      const nightsOf = (device) => names.map((name) => device.commits.flatMap((one, night) => (one === name ? [night] : [])));
      const nights = new Map(DATA.devices.map((device) => [device, nightsOf(device)]));
      const found = matching(DATA.series, query).filter((series) => nights.get(series.device).every((some) => some.length));
      await loadValues(found);
      const rows = found
        .map((series) => comparison(series, nights.get(series.device)))
        .filter((row) => [row.a, row.b].some((side) => side.value !== null || side.failure))
        .sort((one, other) => one.rank - other.rank || other.size - one.size);
      if (!rows.length) return nothing("No series match on a device that measured both commits.");
      const [shown, pager] = paged(rows, "commits", query);
      const meaning = ({ series, redefined, lasting, direction }) => {
        if (series.counted && direction) return direction === "worse" ? "more work" : "less work";
        if (!lasting) return h("span.faint", redefined ? "◇ redefined" : direction);
        return direction === "worse" ? h("span.mark.bad", "▲ worse, lasting") : h("span.mark.good", "▽ better, lasting");
      };
      const columns = [
        ["Case", (row) => subject(row.series)],
        [short(names[0]), (row) => row.a.cell(), true],
        [short(names[1]), (row) => row.b.cell(), true],
        ["Change", (row) => !row.redefined && percent(row.b.value, row.a.value), true],
        ["Reading", meaning],
      ];
      return [h("p.faint", count(rows.length, "series", "series")), h("div.card", table(columns, shown)), pager];
    },
  };
}

function devicesView(query) {
  const metricOf = (query) => query.get("metric") || (METRICS.includes("latency") ? "latency" : METRICS[0]);
  return {
    title: "Devices",
    top: [h("h1", "Devices side by side"), h("p.faint", "Each device's latest value, and its ratio to the best of the row.")],
    fields: [searchField(query), choiceField("Metric", "metric", metricOf(query), METRICS)],
    results(query) {
      const found = matching(DATA.series, query).filter((series) => series.metric === metricOf(query));
      const byCase = new Map();
      for (const series of found) byCase.set(series.case, [...(byCase.get(series.case) ?? []), series]);
      if (!byCase.size) return nothing("No series match.");
      const [shown, pager] = paged([...byCase.values()], "devices", query);
      const isCurrent = (series) => series.last === series.device.commits.length - 1;
      const cell = (row, device) => {
        const own = row.find((series) => series.device === device);
        if (!own) return "–";
        const rivals = row.filter((series) => series.unit === own.unit).map((series) => series.value);
        const best = own.better === "lower" ? Math.min(...rivals) : Math.max(...rivals);
        const ratio = rivals.length > 1 && (own.value === best ? "★ best" : best > 0 && amount(own.value / best, "x"));
        const state = FAILING.includes(own.status) && h("small", mark(own.status));
        const old = !isCurrent(own) && h("small", `at ${nightName(device, own.last)}`);
        return [seriesLink(own, amount(own.value, own.unit)), ratio && h("small", ratio), state, old];
      };
      const devices = DATA.devices.filter((device) => found.some((series) => series.device === device));
      const columns = [["Case", (row) => row[0].case], ...devices.map((device) => [device.name, (row) => cell(row, device), true])];
      return [h("div.card", table(columns, shown)), pager];
    },
  };
}
