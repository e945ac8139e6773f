// The overview: a canvas that is panned and zoomed by mouse, touch or keyboard.
// Its plane is measured in pixels of the finest imagery.

const map = data.sites.length && (() => {
  const MAX_ZOOM = 12, LEAST_BOX = 6, LEAST_ARROW = 26, PICK_RADIUS = 12, HALO = "rgba(0,0,0,.8)";
  const canvas = byId("map"), pen = canvas.getContext("2d");
  const whole = boundsOf(data.sites.flatMap((site) => site.bounds));
  const view = { x: 0, y: 0, zoom: 1 };
  const hiddenClasses = new Set();
  let fitted = whole, picked = null, pickedZone = null, isDue = false;

  const tiles = data.sites.flatMap((site) => site.tiles);
  for (const tile of tiles) {
    tile.image = Object.assign(new Image(), { onload: redraw, src: pictures[tile.picture] });
  }
  const byClass = data.classes.map(() => []);
  for (const object of data.objects) {
    object.bounds = boundsOf(object.quad);
    [object.x, object.y] = middleOf(object.bounds);
    object.side = Math.max(object.bounds[2] - object.bounds[0], object.bounds[3] - object.bounds[1]);
    byClass[object.class].push(object);
  }

  const toScreenX = (x) => (x - view.x) * view.zoom + canvas.clientWidth / 2;
  const toScreenY = (y) => (y - view.y) * view.zoom + canvas.clientHeight / 2;
  const toPlane = (x, y) => [
    view.x + (x - canvas.clientWidth / 2) / view.zoom,
    view.y + (y - canvas.clientHeight / 2) / view.zoom,
  ];
  const zoomToFit = ([left, top, right, bottom]) =>
    Math.min(canvas.clientWidth / (right - left), canvas.clientHeight / (bottom - top));

  function show(bounds) {
    fitted = bounds;
    [view.x, view.y] = middleOf(bounds);
    view.zoom = Math.min(zoomToFit(bounds), MAX_ZOOM) * (data.sites.length > 1 ? 0.92 : 1);
    redraw();
  }

  function pan(right, down) {
    fitted = null;
    view.x = clamp(view.x + right / view.zoom, whole[0], whole[2]);
    view.y = clamp(view.y + down / view.zoom, whole[1], whole[3]);
    redraw();
  }

  /** Zoom about a point of the canvas, which stays where it is. */
  function zoomBy(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
    const [planeX, planeY] = toPlane(x, y);
    view.zoom = clamp(view.zoom * factor, Math.min(zoomToFit(whole) / 2, MAX_ZOOM), MAX_ZOOM);
    pan(toScreenX(planeX) - x, toScreenY(planeY) - y);
  }

  function redraw() {
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  }

  function draw() {
    isDue = false;
    const width = canvas.clientWidth, height = canvas.clientHeight;
    const density = Math.max(devicePixelRatio, matchMedia("print").matches ? 2 : 1);
    [canvas.width, canvas.height] = [width * density, height * density];
    pen.scale(density, density);
    pen.imageSmoothingQuality = "high";
    pen.lineJoin = "round";
    const [left, top] = toPlane(0, 0), [right, bottom] = toPlane(width, height);
    const isSeen = ({ bounds }) => bounds[2] > left && bounds[0] < right && bounds[3] > top && bounds[1] < bottom;
    const place = (x, y) => [(x - left) * view.zoom, (y - top) * view.zoom];

    for (const { image, bounds } of tiles.filter(isSeen)) {
      // On whole pixels, or seams would show between tiles.
      const [x, y, farX, farY] = [...place(bounds[0], bounds[1]), ...place(bounds[2], bounds[3])].map(Math.round);
      if (image.complete) pen.drawImage(image, x, y, farX - x, farY - y);
    }
    data.zones.forEach((rings, number) => {
      pen.beginPath();
      for (const ring of rings) trace(ring, place);
      stroke("#fff", number === pickedZone ? 3 : 0.8);
    });
    byClass.forEach((objects, number) => {
      if (!hiddenClasses.has(number)) drawObjects(objects.filter(isSeen), data.classes[number].colour, place);
    });
    if (picked) {
      pen.beginPath();
      pen.arc(...place(picked.x, picked.y), picked.side * view.zoom * 0.75 + 8, 0, 2 * Math.PI);
      stroke("#fff", 2);
    }
    if (data.sites.length > 1) data.sites.filter(isSeen).forEach((site) => drawName(site, place));
    showScaleAndNorth();
  }

  function trace(ring, place) {
    pen.moveTo(...place(ring[0], ring[1]));
    for (let at = 2; at <= ring.length; at += 2) {
      pen.lineTo(...place(ring[at % ring.length], ring[(at + 1) % ring.length]));
    }
  }

  function stroke(colour, width) {
    Object.assign(pen, { strokeStyle: HALO, lineWidth: width + 1.6 }).stroke();
    Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke();
  }

  /** Boxes, with an arrow to the front once they are large. Points and specks are dots. */
  function drawObjects(objects, colour, place) {
    // By the mean size, so that the objects of a class turn from dots to boxes together.
    const usual = objects.reduce((sum, { side }) => sum + side, 0) / objects.length;
    const isBox = ({ side }) => side > 0 && Math.max(usual, side / 2) * view.zoom >= LEAST_BOX;
    const dots = objects.filter((object) => !isBox(object)).map(({ x, y }) => place(x, y));
    const radius = clamp(2.5 * view.zoom, 1.2, 4);
    for (const [fillStyle, reach] of [[HALO, radius + 1], [colour, radius]]) {
      pen.fillStyle = fillStyle;
      for (const [x, y] of dots) pen.fillRect(x - reach, y - reach, 2 * reach, 2 * reach);
    }
    for (const { quad, side, x, y, heading_deg: heading } of objects.filter(isBox)) {
      pen.beginPath();
      trace(quad, place);
      if (heading !== undefined && side * view.zoom >= LEAST_ARROW) {
        // From the heading, since a format or an edit may have changed the order of the corners.
        const angle = ((heading + siteAt(x, y).north) * Math.PI) / 180;
        const [along, across] = [0, Math.PI / 2].map((turn) => [Math.sin(angle + turn), -Math.cos(angle + turn)]);
        const reach = ([dx, dy]) => Math.max(...[0, 2, 4, 6].map((at) => (quad[at] - x) * dx + (quad[at + 1] - y) * dy));
        const front = reach(along), barb = Math.min(front, reach(across)) / 2;
        const at = (ahead, aside) => place(x + along[0] * ahead + across[0] * aside, y + along[1] * ahead + across[1] * aside);
        pen.moveTo(...at(front - barb, -barb));
        pen.lineTo(...at(front, 0));
        pen.lineTo(...at(front - barb, barb));
      }
      stroke(colour, side * view.zoom < LEAST_ARROW ? 1.3 : 1.8);
    }
  }

  function drawName({ name, bounds }, place) {
    pen.font = "12px system-ui, sans-serif";
    const width = pen.measureText(name).width + 10, [x, y] = place(bounds[0], bounds[1]);
    if (2 * width > (bounds[2] - bounds[0]) * view.zoom) return;
    Object.assign(pen, { fillStyle: HALO }).fillRect(x, y, width, 19);
    Object.assign(pen, { fillStyle: "#fff" }).fillText(name, x + 5, y + 14);
  }

  function siteAt(x, y) {
    const distance = ({ bounds }) => Math.hypot(x - clamp(x, bounds[0], bounds[2]), y - clamp(y, bounds[1], bounds[3]));
    return data.sites.reduce((nearest, site) => (distance(site) < distance(nearest) ? site : nearest));
  }

  function showScaleAndNorth() {
    const { metres, north } = siteAt(view.x, view.y);
    const perPixel = (metres ?? 1) / view.zoom, longest = 120 * perPixel;
    const power = 10 ** Math.floor(Math.log10(longest));
    const length = Number(([5, 2, 1].find((digit) => digit * power <= longest) * power).toPrecision(1));
    const inMetres = length < 1000 ? `${length} m` : `${thousands(length / 1000)} km`;
    byId("scale-text").textContent = metres ? inMetres : `${thousands(length)} px`;
    // As a share of the map, so that it stays true if the page is scaled to fit paper.
    byId("scale").style.width = `${(100 * length) / perPixel / canvas.clientWidth}%`;
    byId("north").style.visibility = north === null ? "hidden" : "visible";
    byId("north").style.transform = `rotate(${north ?? 0}deg)`;
  }

  function pick(object) {
    picked = object;
    byId("picked").textContent = object ? summaryOf(object) : "";
    redraw();
  }

  function pickAt(screenX, screenY) {
    const [x, y] = toPlane(screenX, screenY), distance = (object) => Math.hypot(object.x - x, object.y - y);
    const near = data.objects.filter(
      (object) => !hiddenClasses.has(object.class) && distance(object) < Math.max(object.side / 2, PICK_RADIUS / view.zoom),
    );
    pick(near.sort((one, other) => distance(one) - distance(other))[0]);
  }

  function bringUp([left, top, right, bottom], margin) {
    show([left - margin, top - margin, right + margin, bottom + margin]);
    canvas.focus({ preventScroll: true });
    canvas.scrollIntoView({ block: "center" });
  }

  const pointers = new Map();
  let travel = 0;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    travel = 0;
  });
  canvas.addEventListener("pointermove", ({ pointerId, offsetX: x, offsetY: y }) => {
    if (!pointers.has(pointerId)) return;
    const [lastX, lastY] = pointers.get(pointerId), other = [...pointers].find(([id]) => id !== pointerId)?.[1];
    pointers.set(pointerId, [x, y]);
    travel += Math.hypot(x - lastX, y - lastY);
    if (!other) return pan(lastX - x, lastY - y);
    const spread = (fromX, fromY) => Math.max(1, Math.hypot(fromX - other[0], fromY - other[1]));
    zoomBy(spread(x, y) / spread(lastX, lastY), ...other);
  });
  for (const type of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(type, (event) => pointers.delete(event.pointerId));
  }
  canvas.addEventListener("click", (event) => {
    canvas.focus({ preventScroll: true });
    if (travel < 5) pickAt(event.offsetX, event.offsetY);
  });
  canvas.addEventListener("dblclick", (event) => zoomBy(2, event.offsetX, event.offsetY));
  canvas.addEventListener("wheel", (event) => {
    // Until the map has been clicked, the wheel scrolls the page past it.
    if (document.activeElement !== canvas && !event.ctrlKey) return;
    event.preventDefault();
    zoomBy(2 ** clamp(-event.deltaY / 200, -1, 1), event.offsetX, event.offsetY);
  }, { passive: false });
  canvas.addEventListener("keydown", (event) => {
    const action = {
      "+": () => zoomBy(2),
      "=": () => zoomBy(2),
      "-": () => zoomBy(0.5),
      0: () => show(whole),
      Enter: () => pickAt(canvas.clientWidth / 2, canvas.clientHeight / 2),
    }[event.key] ?? (ARROW_KEYS[event.key] && (() => pan(...ARROW_KEYS[event.key].map((step) => 80 * step))));
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  byId("zoom-in").onclick = () => zoomBy(2);
  byId("zoom-out").onclick = () => zoomBy(0.5);
  byId("zoom-all").onclick = () => show(whole);
  byId("site")?.addEventListener("change", ({ target }) => show(data.sites[target.value]?.bounds ?? whole));
  for (const box of document.querySelectorAll(".legend input")) {
    box.checked = true;
    box.onchange = () => {
      hiddenClasses[box.checked ? "delete" : "add"](Number(box.dataset.class));
      redraw();
    };
  }

  function refit() {
    if (fitted) show(fitted);
    draw();
  }
  canvas.parentElement.style.setProperty("--aspect", clamp((whole[2] - whole[0]) / (whole[3] - whole[1]), 1, 2.2));
  new ResizeObserver(refit).observe(canvas);
  matchMedia("print").addEventListener("change", refit);

  return {
    showObject(object) {
      pick(object);
      bringUp(object.bounds, Math.max(2 * object.side, 80));
    },
    showZone(number) {
      const bounds = boundsOf(data.zones[number].flat());
      pickedZone = number;
      bringUp(bounds, 0.15 * Math.max(bounds[2] - bounds[0], bounds[3] - bounds[1]));
    },
  };
})();
