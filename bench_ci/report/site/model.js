// The data, cross-referenced, and numbers in words. Every finding and state comes with the data, and none is made here.
"use strict";

const key = (...parts) => JSON.stringify(parts);
const seriesByName = new Map();

for (const device of DATA.devices) {
  for (const one of device.cases) Object.assign(one, { device, series: [], failures: new Map(one.failures) });
}
for (const change of DATA.changes) {
  change.device = DATA.devices[change.device];
  change.of = change.device.cases[change.of];
}
DATA.series.forEach((series, number) => {
  const device = DATA.devices[series.device];
  const of = device.cases[series.of];
  const changes = (series.changes ?? []).map((place) => DATA.changes[place]);
  Object.assign(series, { number, device, of, case: of.id, changes, redefined: series.redefined ?? [] });
  series.latest = changes.findLast((change) => change.state === series.status);
  seriesByName.set(key(device.name, of.id, series.metric), series);
  of.series.push(series);
});
for (const change of DATA.changes) {
  change.series = change.of.series.find((series) => series.metric === change.metric) ?? change.of.series[0];
}
for (const alert of DATA.alerts) alert.changes = alert.changes.map((number) => DATA.changes[number]);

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

function quantile(values, part) {
  const ordered = values.filter((value) => value !== null).sort((a, b) => a - b);
  const place = (ordered.length - 1) * part;
  return ordered.length ? (ordered[Math.floor(place)] + ordered[Math.ceil(place)]) / 2 : null;
}

/** A test of a case, and further text, against every word of the search. An id leaves out its default settings. */
function searching(query) {
  const words = (query.get("q") ?? "").toLowerCase().split(/\s+/);
  const defaults = (word) => DATA.defaults.filter(([name, value]) => word === value || word === `${name}=${value}`);
  const wanted = words.map((word) => [word, defaults(word)]);
  return (of, more = "") => {
    const text = `${of.id} ${of.suite ?? ""} ${of.device.name} ${more}`.toLowerCase();
    return wanted.every(([word, settings]) => text.includes(word) || settings.some(([name]) => !of.sets?.includes(name)));
  };
}

const allows = (query, name, value) => !query.get(name) || query.get(name) === value;

function matching(everything, query) {
  const fits = searching(query);
  return everything.filter(
    (series) =>
      allows(query, "device", series.device.name) && allows(query, "metric", series.metric) && fits(series.of, series.metric),
  );
}

function groupBy(items, nameOf) {
  const groups = new Map();
  for (const item of items) {
    const name = nameOf(item);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(item);
  }
  return groups;
}

/** The names that an address may mean: the one that it spells out, or else those that it begins. */
function named(names, given) {
  return names.includes(given) ? [given] : names.filter((name) => given && name.startsWith(given.toLowerCase()));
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

const signed = (part) => (part === null ? "" : `${part >= 0 ? "+" : "−"}${Math.abs(part * 100).toFixed(1)}%`);
const percent = (now, before) => signed(now === null || !before ? null : (now - before) / Math.abs(before));

const count = (number, noun, plural = `${noun}s`) => `${WHOLE.format(number)} ${number === 1 ? noun : plural}`;
// Rounded down, so that one failure in a thousand is not 100%.
const share = (part, whole) => (whole ? `${Math.floor((100 * part) / whole)}%` : "–");
const short = (commit) => (/^[0-9a-f]{40,64}$/.test(commit) ? commit.slice(0, 10) : commit);
const day = (time) => time.slice(0, 10);
const nightName = (device, night) => [short(device.commits[night]), day(device.times[night])].filter(Boolean).join(", ");
