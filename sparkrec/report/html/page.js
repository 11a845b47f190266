// Each chart names the point that is nearest to the mouse or the finger. The arrow keys go from point to point.
for (const chart of document.querySelectorAll(".chart")) {
  // Each series is its name and its points, and each point is its x, its y and its value in words.
  const series = JSON.parse(chart.dataset.series).map(([name, points], line) =>
    points.map(([x, y, words]) => ({ x, y, line, text: name ? `${name}: ${words}` : words })));
  const points = series.flat();
  const ring = chart.querySelector(".ring");
  const readout = chart.nextElementSibling;
  const height = chart.classList.contains("columns") ? 0 : 1;
  const distance = (a, b) => Math.hypot(a.x - b.x, height * (a.y - b.y));
  const nearest = (among, to) => among.reduce((best, p) => (distance(p, to) < distance(best, to) ? p : best));
  let current = points[0];

  const show = (point) => {
    current = point;
    ring.setAttribute("cx", point.x);
    ring.setAttribute("cy", point.y);
    ring.setAttribute("r", 7);
    // Where models' marks cover each other, each of them is named.
    const covered = series.map((line) => nearest(line, point)).filter((p) => p.line !== point.line && distance(p, point) < 2);
    readout.textContent = [point, ...covered].slice(0, 4).map((p) => p.text).join("\n");
  };

  const follow = (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    show(nearest(points, at));
  };

  // Up and Down go to another series, and stay at the same place along the bottom axis.
  const along = (step) => points[(points.indexOf(current) + step + points.length) % points.length];
  const across = (step) => series[(current.line + step + series.length) % series.length]
    .reduce((best, p) => (Math.abs(p.x - current.x) < Math.abs(best.x - current.x) ? p : best));
  const keys = { ArrowRight: () => along(1), ArrowLeft: () => along(-1), ArrowDown: () => across(1), ArrowUp: () => across(-1) };

  // The browser scrolls only the chart into view, and the value is written below it.
  const showByKey = (point) => {
    show(point);
    chart.parentElement.scrollIntoView({ block: "nearest" });
  };

  chart.tabIndex = 0;
  readout.textContent = "For a value, point at the chart, tap it or use the arrow keys.";
  chart.addEventListener("pointermove", follow);
  chart.addEventListener("pointerdown", follow);
  chart.addEventListener("focus", () => (chart.matches(":focus-visible") ? showByKey : show)(current));
  chart.addEventListener("keydown", (event) => {
    if (event.key in keys) {
      event.preventDefault();
      showByKey(keys[event.key]());
    }
  });
}

// Not every browser prints what is folded away.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  folded.forEach((each) => (each.open = true));
  addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)), { once: true });
});
