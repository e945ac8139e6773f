// The close-ups: filtered by class, sorted, and shown a page at a time.

if (data.gallery.length) {
  const PAGE = 24, SIDE = data.close_up_pixels;
  const list = byId("close-ups");
  let chosen = [];

  function closeUp(object) {
    const name = data.classes[object.class].name;
    const button = html(
      "button", { title: `${summaryOf(object)}. Show on the map` },
      html("img", { src: pictures[object.picture], alt: "", width: SIDE, height: SIDE }),
      svg("svg", { viewBox: `0 0 ${SIDE} ${SIDE}`, "aria-hidden": true }, ...haloed(outlinePath(object.quad, SIDE / 8), object.class)),
      html("span", {}, html("bdi", {}, name), html("b", { class: "score" }, object.score?.toFixed(2) ?? "")),
      html("small", {}, html("span", { class: "id" }, `#${object.id}`), html("span", {}, sizeOf(object))),
    );
    button.onclick = () => map.showObject(data.objects[object.on_map]);
    return html("li", {}, button);
  }

  function showMore() {
    const next = chosen.slice(list.children.length, list.children.length + (list.children.length ? 4 : 1) * PAGE);
    list.append(...next.map(closeUp));
    byId("gallery-more").hidden = list.children.length === chosen.length;
    const order = byId("gallery-order").selectedOptions[0].text.toLowerCase();
    byId("gallery-status").textContent = `${list.children.length} of ${thousands(chosen.length)} close-ups, ${order}.`;
  }

  function chooseCloseUps() {
    const wanted = byId("gallery-class").value, order = byId("gallery-order").value;
    const key = (object) => (order[0] === "-" ? -1 : 1) * (object[order.slice(1)] ?? NaN);
    const rank = (object) => (Number.isNaN(key(object)) ? Number.MAX_VALUE : key(object));
    chosen = data.gallery.filter((object) => wanted === "" || object.class === Number(wanted));
    chosen.sort((one, other) => rank(one) - rank(other));
    list.replaceChildren();
    showMore();
  }

  byId("gallery-class").onchange = byId("gallery-order").onchange = chooseCloseUps;
  byId("gallery-boxes").onchange = ({ target }) => list.classList.toggle("plain", !target.checked);
  byId("gallery-more").onclick = () => {
    const firstNew = list.children.length;
    showMore();
    list.children[firstNew].firstChild.focus();
  };
  chooseCloseUps();
}
