// Two commits side by side, and devices side by side.
"use strict";

/** Every commit once, newest first, as [name, text]. */
function allCommits() {
  const runs = DATA.devices.flatMap((device) => device.commits.map((name, night) => [name, device, night]));
  runs.sort(([, one, first], [, other, second]) => one.times[first].localeCompare(other.times[second]) || first - second);
  return [...new Map(runs.reverse().map(([name, device, night]) => [name, nightName(device, night)]))];
}

/** A series at one commit: the median of its runs on the newest one's level, or how that one failed. */
function atCommit(series, nights) {
  const levelAt = (night) => series.levels?.find(({ start, end }) => start <= night && night < end);
  const failure = series.of.failures.get(nights.at(-1));
  const night = nights.findLast((one) => series.values[one] !== null) ?? nights.at(-1);
  const level = levelAt(night);
  const value = failure ? null : quantile(nights.filter((one) => levelAt(one) === level).map((one) => series.values[one]), 0.5);
  return { night, level, value, failure, cell: () => (failure ? mark(failure) : amount(value, series.unit) || "–") };
}

function comparison(series, [first, second]) {
  const [a, b] = [atCommit(series, first), atCommit(series, second)];
  const between = (night) => Math.min(a.night, b.night) < night && night <= Math.max(a.night, b.night);
  const row = { series, a, b, redefined: series.redefined.some(between), size: 0 };
  const comparable = a.value !== null && b.value !== null && !row.redefined;
  if (comparable && a.value !== b.value) row.size = Math.abs(Math.log(b.value / a.value)) || Infinity;
  if (comparable && a.level && b.level && a.level.value !== b.level.value) {
    const steps = series.levels.filter((level) => between(level.start)).map((level) => level.kind);
    row.kind = steps.includes("lasting") ? "lasting" : steps.at(-1);
    row.worse = b.level.value > a.level.value === (series.better === "lower");
  }
  row.rank = a.failure !== b.failure ? 0 : row.kind === "lasting" ? 1 : row.kind ? 2 : series.counted && row.size ? 3 : 4;
  return row;
}

function reading({ series, a, b, redefined, size, kind, worse }) {
  if (redefined) return h("span.faint", "◇ redefined");
  if (series.counted) return size > 0 && (b.value > a.value ? "more work" : "less work");
  if (!kind) return size > 0 && h("span.faint", "no lasting change");
  const [tone, sign] = MARKS.get(kind !== "lasting" ? "inconclusive" : worse ? "regressed" : "improved");
  const levels = `level ${amount(a.level.value, series.unit)} → ${amount(b.level.value, series.unit)}`;
  return [h(`span.mark.${tone}`, `${sign} ${worse ? "worse" : "better"}, ${kind}`), h("small", levels)];
}

function commitsView(query) {
  const commits = allCommits();
  const pick = (given, usual) => (given ? (named(commits.map(([name]) => name), given)[0] ?? given) : usual[0]);
  const chosen = (query) => [pick(query.get("a"), commits[1] ?? commits[0]), pick(query.get("b"), commits[0])];
  const [a, b] = chosen(query);
  return {
    title: "Commits",
    top: [h("h1", "Two commits"), h("p.faint", "Single runs are noisy. A difference is lasting where the history puts the two on different levels.")],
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
      const columns = [
        ["Case", (row) => subject(row.series)],
        [short(names[0]), (row) => row.a.cell(), true],
        [short(names[1]), (row) => row.b.cell(), true],
        ["Change", (row) => !row.redefined && percent(row.b.value, row.a.value), true],
        ["Reading", reading],
      ];
      return [h("p.faint", count(rows.length, "series", "series")), h("div.card", table(columns, shown)), pager];
    },
  };
}

function devicesView(query) {
  return {
    title: "Devices",
    top: [h("h1", "Devices side by side"), h("p.faint", "Each device's latest value, and its ratio to the best of the row. Only a value of its device's last run competes.")],
    fields: [searchField(query), choiceField("Metric", "metric", chosenMetric(query), METRICS)],
    results(query) {
      const found = matching(DATA.series, query).filter((series) => series.metric === chosenMetric(query));
      const byCase = groupBy(found, (series) => series.case);
      if (!byCase.size) return nothing("No series match.");
      const [shown, pager] = paged([...byCase.values()], "devices", query);
      const cell = (row, device) => {
        const own = row.find((series) => series.device === device);
        if (!own) return "–";
        const rivals = row.filter((series) => series.current && series.unit === own.unit).map((series) => series.value);
        const best = own.better === "lower" ? Math.min(...rivals) : Math.max(...rivals);
        const ratio = own.current && rivals.length > 1 && (own.value === best ? "★ best" : best > 0 && amount(own.value / best, "x"));
        const state = own.current && MARKS.has(own.status) && h("small", mark(own.status));
        return [seriesLink(own, amount(own.value, own.unit) || "–"), ratio && h("small", ratio), state, staleness(own)];
      };
      const devices = DATA.devices.filter((device) => found.some((series) => series.device === device));
      const columns = [["Case", (row) => row[0].case], ...devices.map((device) => [device.name, (row) => cell(row, device), true])];
      return [h("div.card", table(columns, shown)), pager];
    },
  };
}
