// The data, cross-referenced, and numbers in words.
"use strict";

const FAILING = ["wrong", "error", "missing", "regressed"];
const key = (...parts) => JSON.stringify(parts);
const seriesByName = new Map();
const seriesOfCase = new Map();

for (const device of DATA.devices) {
  device.failures = new Map(Object.entries(device.failures));
  device.reruns = new Map(Object.entries(device.reruns));
}
DATA.series.forEach((series, number) => {
  Object.assign(series, { number, device: DATA.devices[series.device], changes: [] });
  series.words = `${series.case} ${series.metric} ${series.device.name}`.toLowerCase();
  seriesByName.set(key(series.device.name, series.case, series.metric), series);
  const name = key(series.device.name, series.case);
  seriesOfCase.set(name, [...(seriesOfCase.get(name) ?? []), series]);
});
for (const change of DATA.changes) {
  change.device = DATA.devices[change.device];
  const ofCase = seriesOfCase.get(key(change.device.name, change.case)) ?? [];
  const own = ofCase.find((series) => series.metric === change.metric);
  change.series = own ?? ofCase[0];
  const onlyOwn = (series) => series === own;
  const othersGoOn = change.kind === "absence" && ofCase.some((series) => series.last > own?.last);
  for (const series of change.wholeCase && !othersGoOn ? ofCase : ofCase.filter(onlyOwn)) series.changes.push(change);
}
for (const alert of DATA.alerts) alert.changes = alert.changes.map((number) => DATA.changes[number]);

const STATUSES = [...FAILING, "inconclusive", "improved", "steady", "counted"];
for (const series of DATA.series) {
  const open = series.changes.filter((change) => change.status === "open");
  const calm = series.counted ? "counted" : "steady";
  series.status = STATUSES.find((status) => open.some((change) => change.verdict === status)) ?? calm;
  series.latest = open.findLast((change) => change.verdict === series.status);
}

const loading = [];

/** Gives these series their `values`, with null for a night that has none. */
async function loadValues(wanted) {
  const blockOf = (series) => Math.floor(series.number / DATA.blockSize);
  const load = (block) =>
    new Promise((resolve, reject) => {
      const script = document.createElement("script");
      script.src = `bench-ci/${DATA.blocks[block]}`;
      script.onload = resolve;
      script.onerror = () => {
        loading[block] = undefined;
        reject(new Error("Some values could not be loaded. If the dashboard has been updated, reload the page."));
      };
      document.head.append(script);
    });
  await Promise.all([...new Set(wanted.map(blockOf))].map((block) => (loading[block] ??= load(block))));
  for (const series of wanted.filter((series) => !series.values)) {
    const text = atob(BLOCKS[blockOf(series)][series.number % DATA.blockSize]);
    const bytes = new Uint8Array(text.length);
    for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
    series.values = [...new Float32Array(bytes.buffer)].map((value) => (Number.isNaN(value) ? null : value));
  }
}

/** A count has no noise, so every difference between two of its values is a step. */
function stepsOf({ counted, values, redefined }) {
  const nights = counted ? values.flatMap((value, night) => (value === null ? [] : [night])) : [];
  const steps = nights.slice(1).map((night, place) => ({ night, old: values[nights[place]], new: values[night] }));
  return steps.filter((step) => step.old !== step.new && !redefined.includes(step.night));
}

function quantile(values, share) {
  const ordered = values.filter((value) => value !== null).sort((a, b) => a - b);
  const place = (ordered.length - 1) * share;
  return ordered.length ? (ordered[Math.floor(place)] + ordered[Math.ceil(place)]) / 2 : null;
}

function matching(everything, query) {
  const words = (query.get("q") ?? "").toLowerCase().split(/\s+/);
  const allows = (name, value) => !query.get(name) || query.get(name) === value;
  return everything.filter(
    (series) =>
      allows("device", series.device.name) &&
      allows("metric", series.metric) &&
      words.every((word) => series.words.includes(word)),
  );
}

const SCALES = new Map([
  ["s", [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]]],
  ["B", [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]]],
]);

/** The unit that a person would pick for this value, with its size. */
function scaleFor(value, unit) {
  const scales = (value && SCALES.get(unit)) || [[1, unit]];
  return scales.find(([size]) => Math.abs(value) >= size) ?? scales.at(-1);
}

const suffix = (unit) => (unit === "x" ? "×" : ["ratio", "count", ""].includes(unit) ? "" : ` ${unit}`);
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

function amount(value, unit) {
  if (value === null || value === undefined) return "";
  const [size, name] = scaleFor(value, unit);
  const scaled = value / size;
  const whole = Math.abs(scaled) >= 100 || (unit === "count" && Number.isInteger(scaled));
  return (whole ? WHOLE.format(scaled) : scaled.toPrecision(3)) + suffix(name);
}

function percent(now, before) {
  if (now === null || !before) return "";
  return `${now >= before ? "+" : "−"}${Math.abs((now / before - 1) * 100).toFixed(1)}%`;
}

const count = (number, noun, plural = `${noun}s`) => `${WHOLE.format(number)} ${number === 1 ? noun : plural}`;
const short = (commit) => (/^[0-9a-f]{40,64}$/.test(commit) ? commit.slice(0, 10) : commit);
const day = (time) => time.slice(0, 10);
const nightName = (device, night) => [short(device.commits[night]), day(device.times[night])].filter(Boolean).join(", ");
