// Checking plots. The page only collects marks in `checks`; `aerofield count` does the sums.

if (data.plots.length) {
  const stage = byId("plot"), checks = data.checks;
  const sampleOf = (file) => JSON.stringify([file.result, file.plots.map((plot) => [plot.bounds, plot.chance, plot.found])]);
  const storageKey = `aerofield-checks-${data.sample_key}`;
  const names = data.classes.map((kind) => kind.name);
  const checkedRun = () => [...checks.plots, {}].findIndex((plot) => !plot.checked);
  let current = 0, cross = null, isStored = true;

  /** Take the marks of a saved file, if it is of this very sample. */
  function adopt(text) {
    try {
      const file = JSON.parse(text);
      const isWhole = file.plots.every((plot) => Array.isArray(plot.false) && Array.isArray(plot.missed));
      if (!isWhole || sampleOf(file) !== sampleOf(checks)) return false;
      checks.plots = file.plots;
      return true;
    } catch {
      return false;
    }
  }

  function store() {
    try {
      localStorage.setItem(storageKey, JSON.stringify(checks));
    } catch {
      isStored = false;
    }
  }

  function toMap() {
    const [a, b, d, e, x, y] = data.plots[current].to_map;
    return new DOMMatrix([a, d, b, e, x, y]);
  }

  function objectMark(object, place, radius, marks) {
    const isFalse = marks.false.some((mark) => mark.place === place);
    const [left, top, right, bottom] = boundsOf(object.quad), [x, y] = middleOf([left, top, right, bottom]);
    // A harbour's outline must not take the clicks meant for the ships in it.
    const isLarge = Math.max(right - left, bottom - top) > 25 * radius;
    const attributes = {
      class: `object${isLarge ? " large" : ""}`, "data-place": place, tabindex: 0, role: "checkbox",
      "aria-checked": isFalse, "aria-label": `False: ${summaryOf(object)}`,
    };
    const strike = `M${x - radius} ${y - radius}l${2 * radius} ${2 * radius}m0 ${-2 * radius}l${-2 * radius} ${2 * radius}`;
    return svg(
      "g", attributes, svg("title", {}, summaryOf(object)),
      ...haloed(outlinePath(object.quad, radius) + (isFalse ? strike : ""), object.class),
      svg("circle", { cx: x, cy: y, r: radius }),
    );
  }

  function missedMark(mark, place, radius) {
    const { x, y } = toMap().inverse().transformPoint(mark);
    const plus = `M${x - radius} ${y}h${2 * radius}M${x} ${y - radius}v${2 * radius}`;
    return svg(
      "g", { class: "missed", "data-place": place, tabindex: 0, role: "button", "aria-label": `Remove missed ${mark.label}` },
      svg("title", {}, `Missed ${mark.label}`), svg("circle", { cx: x, cy: y, r: radius }),
      ...haloed(outlinePath([x, y], radius) + plus, Math.max(0, names.indexOf(mark.label))),
    );
  }

  function showPlot() {
    const plot = data.plots[current], marks = checks.plots[current], [width, height] = plot.size;
    const radius = Math.max(width, height) / 80, ground = ringsPath(plot.ground);
    const area = ({ quad }) => ((bounds) => (bounds[2] - bounds[0]) * (bounds[3] - bounds[1]))(boundsOf(quad));
    const largestFirst = [...plot.objects.entries()].sort(([, one], [, other]) => area(other) - area(one));
    stage.setAttribute("viewBox", `0 0 ${width} ${height}`);
    stage.replaceChildren(
      svg("image", { href: pictures[plot.picture], width, height }),
      svg("path", { class: "margin", d: `M0 0H${width}V${height}H0Z${ground}` }),
      svg("path", { id: "plot-ground", d: ground }),
      svg("path", { class: "neighbours", d: plot.neighbours.map((quad) => outlinePath(quad, radius)).join("") }),
      ...largestFirst.map(([place, object]) => objectMark(object, place, radius, marks)),
      ...marks.missed.map((mark, place) => missedMark(mark, place, radius)),
      svg("path", { id: "plot-cross", d: `M${-2 * radius} 0h${4 * radius}M0 ${-2 * radius}v${4 * radius}` }),
    );
    cross ??= [width / 2, height / 2];
    moveCross(0, 0);
    const size = plot.metres ? `${plot.metres.join(" × ")} m` : "";
    byId("plot-title").replaceChildren(`Plot ${current + 1} of ${data.plots.length} `, html("small", {}, size));
    byId("plot-marks").textContent = `${plot.objects.length} found · ${marks.false.length} false · ${marks.missed.length} missed`;
    byId("plot-back").disabled = current === 0;
    byId("plots-progress").value = checkedRun();
    byId("checks-save").disabled = checkedRun() === 0;
    const keeping = isStored ? "This browser keeps your marks." : "This browser cannot keep your marks: save before you leave.";
    byId("plots-status").textContent = `${checkedRun()} of ${data.plots.length} plots checked. ${keeping}`;
  }

  function moveCross(right, down) {
    cross = [cross[0] + right, cross[1] + down].map((value, axis) => clamp(value, 0, data.plots[current].size[axis]));
    byId("plot-cross").setAttribute("transform", `translate(${cross})`);
  }

  function goTo(number) {
    current = clamp(number, 0, data.plots.length - 1);
    cross = null;
    showPlot();
  }

  /** Act on the mark that `target` is part of, or else add a missed object at `point`. */
  function markAt(target, point, isAdding) {
    const marks = checks.plots[current], group = target?.closest("#plot g"), place = Number(group?.dataset.place);
    if (group?.matches(".missed")) {
      marks.missed.splice(place, 1);
    } else if (group && !isAdding) {
      const object = data.plots[current].objects[place], others = marks.false.filter((mark) => mark.place !== place);
      marks.false = others.length < marks.false.length ? others : [...others, { place, id: object.id, label: names[object.class] }];
    } else if (byId("plot-ground").isPointInFill(point)) {
      const { x, y } = toMap().transformPoint(point);
      marks.missed.push({ label: names[byId("plot-class").value], x, y });
    }
    store();
    showPlot();
  }

  const isAdding = (event) => event.shiftKey || byId("plot-adding").checked;
  stage.addEventListener("click", (event) => {
    const point = stage.createSVGPoint();
    Object.assign(point, { x: event.clientX, y: event.clientY });
    markAt(event.target, point.matrixTransform(stage.getScreenCTM().inverse()), isAdding(event));
  });
  stage.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (ARROW_KEYS[key]) {
      stage.focus();
      moveCross(...ARROW_KEYS[key].map((step) => (step * Math.max(...data.plots[current].size)) / (event.shiftKey ? 15 : 90)));
    } else if (key !== "Enter" && key !== " ") {
      return;
    } else if (target === stage) {
      const point = Object.assign(stage.createSVGPoint(), { x: cross[0], y: cross[1] });
      const { x, y } = point.matrixTransform(stage.getScreenCTM());
      markAt(document.elementFromPoint(x, y), point, isAdding(event));
    } else {
      const again = target.matches(".object") && `.object[data-place="${target.dataset.place}"]`;
      markAt(target, null, false);
      (again ? stage.querySelector(again) : stage).focus();
    }
    event.preventDefault();
  });

  byId("plot-boxes").onchange = ({ target }) => stage.classList.toggle("plain", !target.checked);
  byId("plot-bright").onchange = ({ target }) => stage.classList.toggle("bright", target.checked);
  byId("plot-large").onchange = ({ target }) => stage.classList.toggle("enlarged", target.checked);
  byId("plot-back").onclick = () => goTo(current - 1);
  byId("plot-done").onclick = () => {
    checks.plots[current].checked = true;
    store();
    goTo(current + 1);
    byId("plot-stage").scrollIntoView({ block: "nearest" });
  };
  byId("checks-save").onclick = () => {
    const file = new Blob([JSON.stringify(checks)], { type: "application/json" });
    html("a", { href: URL.createObjectURL(file), download: "checks.json" }).click();
  };
  byId("checks-load").onclick = () => byId("checks-file").click();
  byId("checks-file").onchange = async ({ target }) => {
    const [file] = target.files;
    if (file && adopt(await file.text())) {
      store();
      goTo(checkedRun());
    } else {
      byId("plots-status").textContent = "That file does not hold the checks of this report. Your marks are unchanged.";
    }
    target.value = "";
  };
  // Another tab of the same report has made marks, which this one must not write over.
  addEventListener("storage", ({ key, newValue }) => key === storageKey && adopt(newValue) && showPlot());

  try {
    adopt(localStorage.getItem(storageKey));
  } catch {
    isStored = false;
  }
  goTo(checkedRun());
}
