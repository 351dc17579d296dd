// Zooming a chart by buttons and by touch. uPlot itself knows only the mouse.
"use strict";

const EDGE = 0.7;
const FEWEST_SHOWN = 3;

function zoomControls(plot) {
  const end = plot.data[0].length - 1;
  const shown = () => [plot.scales.x.min + EDGE, plot.scales.x.max - EDGE];
  /** Shows `width` nights, so that `night` lies at `place`, which is 0 at the left edge and 1 at the right. */
  const show = (night, place, width) => {
    const span = Math.min(Math.max(width, FEWEST_SHOWN), end);
    const min = Math.min(Math.max(night - place * span, 0), end - span);
    plot.setScale("x", { min, max: min + span });
  };
  // The newest runs stay in view, as they are nearly always what is asked about.
  const zoom = (factor) => () => {
    const [first, last] = shown();
    const place = last > end - 0.01 ? 1 : 0.5;
    show(first + place * (last - first), place, factor * (last - first));
  };
  const pan = (direction) => () => {
    const [first, last] = shown();
    show(first + (direction * (last - first)) / 2, 0, last - first);
  };
  followFingers(plot, shown, show);
  return h(
    "div.zoom",
    button("+", "Zoom in", zoom(0.5)),
    button("−", "Zoom out", zoom(2)),
    button("←", "Earlier", pan(-1)),
    button("→", "Later", pan(1)),
    button("All", "Show all runs", () => show(0, 0, end)),
  );
}

/** One finger moves the chart, and two pinch it. */
function followFingers(plot, shown, show) {
  let start;
  const grip = ({ touches }) => {
    const { left, width } = plot.over.getBoundingClientRect();
    const places = [...touches].map((touch) => (touch.clientX - left) / width);
    const [low, high] = [Math.min(...places), Math.max(...places)];
    return { middle: (low + high) / 2, spread: places.length > 1 ? Math.max(high - low, 0.05) : 1 };
  };
  const begin = (event) => {
    const [first, last] = shown();
    start = event.touches.length > 0 && { ...grip(event), first, width: last - first };
  };
  const move = (event) => {
    if (!start) return;
    const now = grip(event);
    show(start.first + start.middle * start.width, now.middle, (start.width * start.spread) / now.spread);
  };
  for (const [name, listener] of Object.entries({ touchstart: begin, touchend: begin, touchmove: move })) {
    plot.over.addEventListener(name, listener, { passive: true });
  }
}
