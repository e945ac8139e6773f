// The page's data, and helpers for all its parts. Users' text enters the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const pictures = JSON.parse(byId("pictures").textContent);
const thousands = (number) => number.toLocaleString("en");
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const ARROW_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** The left, top, right and bottom of a flat list of coordinates. */
function boundsOf(flat) {
  const bounds = [Infinity, Infinity, -Infinity, -Infinity];
  flat.forEach((value, place) => {
    bounds[place % 2] = Math.min(bounds[place % 2], value);
    bounds[(place % 2) + 2] = Math.max(bounds[(place % 2) + 2], value);
  });
  return bounds;
}

const middleOf = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];
const ringsPath = (rings) => rings.map((ring) => `M${ring.join(" ")}Z`).join("");

/** An SVG path around an object: its box, or a circle of `radius` for a point. */
function outlinePath(quad, radius) {
  const [left, top, right, bottom] = boundsOf(quad);
  if (right > left || bottom > top) return ringsPath([quad]);
  return `M${left - radius} ${top}a${radius} ${radius} 0 1 0 0-.01Z`;
}

/** A path in the class's colour over a dark one, so that it shows on any ground. */
function haloed(path, classNumber) {
  const stroke = data.classes[classNumber].colour;
  return [svg("path", { d: path, class: "halo" }), svg("path", { d: path, class: "line", stroke })];
}

function sizeOf({ length_m: length, width_m: width }) {
  if (length === undefined) return "";
  return width === undefined ? `${length.toFixed(1)} m` : `${length.toFixed(1)} × ${width.toFixed(1)} m`;
}

function summaryOf(object) {
  return [
    `#${object.id} ${data.classes[object.class].name}`,
    object.scene,
    object.score === undefined ? "" : `score ${object.score.toFixed(2)}`,
    sizeOf(object),
    object.heading_deg === undefined ? "" : `heading ${object.heading_deg}°`,
  ].filter(Boolean).join(" · ");
}
