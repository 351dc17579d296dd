// A series over time, and its miniature.
"use strict";

const charts = [];
const MONTH_AND_DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function sparkline(values) {
  const [low, high] = [quantile(values, 0), quantile(values, 1)];
  // A flat series must look flat, so the height stands for at least a tenth of the value.
  const span = Math.max(high - low, Math.abs(high) / 10) || 1;
  const points = values.flatMap((value, night) =>
    value === null ? [] : [`${night} ${(13 - (22 * (value - (low + high) / 2)) / span).toFixed(1)}`],
  );
  if (points.length < 2) return null;
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const attributes = { class: "spark", viewBox: `0 0 ${values.length - 1} 26`, preserveAspectRatio: "none" };
  for (const [name, value] of Object.entries({ ...attributes, "aria-hidden": true })) svg.setAttribute(name, value);
  path.setAttribute("d", `M${points.join("L")}`);
  return filled(svg, path);
}

/** Between each two changes, the range that holds nine values in ten. */
function noiseBands(series) {
  const onsets = series.changes.filter((change) => !change.wholeCase).map((change) => change.night);
  const edges = [...new Set([0, ...onsets, ...series.redefined, series.last + 1])].sort((a, b) => a - b);
  return edges.slice(1).flatMap((end, place) => {
    const values = series.values.slice(edges[place], end);
    const start = edges[place] + values.findIndex((value) => value !== null);
    const enough = values.filter((value) => value !== null).length >= 3;
    return enough ? [{ start, end, low: quantile(values, 0.05), high: quantile(values, 0.95) }] : [];
  });
}

function clipped(plot, draw) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, 0, bbox.width, bbox.top + bbox.height);
  ctx.clip();
  draw(ctx, (night) => plot.valToPos(night, "x", true), (value) => plot.valToPos(value, "y", true));
  ctx.restore();
}

function drawBands(plot, bands) {
  clipped(plot, (ctx, x, y) => {
    ctx.fillStyle = colour("band");
    for (const { start, end, low, high } of bands) {
      ctx.fillRect(x(start - 0.5), y(high), x(end - 0.5) - x(start - 0.5), y(low) - y(high));
    }
  });
}

function drawMarks(plot, series) {
  const { left, top, width, height } = plot.bbox;
  const pixel = devicePixelRatio;
  clipped(plot, (ctx, x, y) => {
    const line = (tone, dashes, ...ends) => {
      Object.assign(ctx, { strokeStyle: colour(tone), fillStyle: colour(tone), lineWidth: 1.5 * pixel });
      ctx.setLineDash(dashes.map((length) => length * pixel));
      ctx.beginPath();
      ctx.moveTo(ends[0], ends[1]);
      ctx.lineTo(ends[2], ends[3]);
      ctx.stroke();
    };
    Object.assign(ctx, { font: `${12 * pixel}px system-ui, sans-serif`, textBaseline: "bottom", textAlign: "left" });
    if (series.target !== undefined) {
      line("ink", [8, 5], left, y(series.target), left + width, y(series.target));
      ctx.fillText("target", left + 4 * pixel, y(series.target) - 3 * pixel);
    }
    ctx.textAlign = "center";
    const marks = series.redefined.map((night) => [night, "faint", "◇"]);
    for (const change of series.changes.filter((change) => !change.wholeCase)) {
      marks.push([change.night, ...(MARKS.get(change.label) ?? ["faint", "–"])]);
    }
    for (const [night, tone, sign] of marks) {
      line(tone, [2, 3], x(night - 0.5), top, x(night - 0.5), top + height);
      ctx.fillText(sign, x(night - 0.5), top - 2 * pixel);
    }
    ctx.fillStyle = colour("bad");
    for (const [night, how] of series.of.failures) ctx.fillText(MARKS.get(how)[1], x(night), top + height);
  });
}

/** Nights are evenly spaced, so that the runs of one busy day can be told apart. */
function chart(series) {
  const { device, values, unit, target } = series;
  const [size, unitName] = scaleFor(quantile(values, 0.5), unit);
  const bands = series.counted ? [] : noiseBands(series);
  const axis = { stroke: () => colour("faint"), grid: { stroke: () => colour("rule"), width: 1 }, ticks: { show: false } };
  const tick = (value) => (value / size).toLocaleString("en", { maximumSignificantDigits: 6 }) + suffix(unitName);
  const nightTicks = (_, nights) => {
    let year;
    return nights.map((night) => {
      const date = day(device.times[night] ?? "");
      if (!date) return night in values ? short(device.commits[night]).slice(0, 8) : "";
      const isNewYear = year !== date.slice(0, 4);
      year = date.slice(0, 4);
      return MONTH_AND_DAY.format(new Date(date)) + (isNewYear ? `\n${year}` : "");
    });
  };
  const range = (_, least, most) => {
    const usual = series.value ?? 0;
    const [low, high] = [Math.min(least ?? usual, target ?? Infinity), Math.max(most ?? usual, target ?? -Infinity)];
    const margin = Math.max((high - low) / 10, Math.abs(high) / 50) || 1;
    return [low - margin, high + margin];
  };
  const options = {
    width: 300,
    height: 340,
    padding: [20, 16, 0, 0],
    cursor: { y: false },
    scales: { x: { time: false, range: (_, first, last) => [first - EDGE, last + EDGE] }, y: { range } },
    axes: [
      { ...axis, size: 44, space: 52, incrs: [1, 2, 3, 7, 14, 30, 60, 120, 180, 365, 1e3, 1e4, 1e5], values: nightTicks },
      {
        ...axis,
        filter: (_, ticks) => ticks.map((value) => (unit === "count" && !Number.isInteger(value) ? null : value)),
        values: (_, ticks) => ticks.map((value) => (value === null ? "" : tick(value))),
        size: (_, labels) => 12 + 7.5 * Math.max(3, ...(labels ?? []).map((label) => label.length)),
      },
    ],
    series: [
      { label: "Run", value: (_, night) => (night === null ? "–" : nightName(device, night)) },
      {
        label: "Value",
        value: (_, value) => amount(value, unit) || "–",
        stroke: () => colour("line"),
        width: 1.3,
        spanGaps: true,
        ...(series.counted && { paths: uPlot.paths.stepped({ align: 1 }) }),
        points: { size: 4, fill: () => colour("line") },
      },
    ],
    hooks: { drawAxes: [(plot) => drawBands(plot, bands)], draw: [(plot) => drawMarks(plot, series)] },
  };
  const holder = h("div", { role: "img", "aria-label": `${series.metric} of ${series.case} over time` });
  const plot = new uPlot(options, [values.map((_, night) => night), values], holder);
  const watcher = new ResizeObserver(() => {
    const width = holder.clientWidth;
    if (width && width !== plot.width) plot.setSize({ width, height: width < 500 ? 280 : 340 });
  });
  watcher.observe(holder);
  charts.push({ plot, watcher });
  const legend = [
    bands.length > 0 && "▒ nine in ten values of a level",
    target !== undefined && "╌ target",
    ...new Set(series.changes.filter((one) => !one.wholeCase).map((one) => mark(one.label).textContent)),
    ...new Set([...series.of.failures.values()].map((how) => mark(how).textContent)),
    series.redefined.length > 0 && "◇ benchmark redefined",
  ];
  return h("div.chart", holder, zoomControls(plot), h("div.key", legend.filter(Boolean).map((words) => h("span", words))));
}

function closeCharts() {
  for (const { plot, watcher } of charts.splice(0)) {
    watcher.disconnect();
    plot.destroy();
  }
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => charts.forEach(({ plot }) => plot.redraw()));
