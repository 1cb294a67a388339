// Dots on a canvas, with zoom, pan and a lasso. It knows nothing of rows or classes.

import { h } from "./dom.js";

const MARGIN = 24, CLICK_RADIUS = 12, LEAST_LASSO = 8, LABEL_LIFT = 9; // pixels
const MOST_ZOOM = 400, WHEEL_ZOOM = 0.002;

export class Scatter {
  canvas = h("canvas", { role: "img", ariaLabel: "Map of the rows" });
  isPanning = false; // what a plain drag does; with Shift it does the other
  #scene = { points: [], colours: [], labels: [], ringed: [] };
  #view = { zoom: 1, x: 0, y: 0 };
  #extent = [1, 1];
  #outline = []; // the lasso, in the points' units
  #drag = null;
  #frame;

  /** `onlasso(positions or null)` and `onpick(position)` tell what the user did. */
  constructor(onlasso, onpick) {
    Object.assign(this, { onlasso, onpick });
    new ResizeObserver(() => this.#redraw()).observe(this.canvas);
    this.canvas.onpointerdown = (event) => this.#press(event);
    this.canvas.onpointermove = (event) => this.#move(event);
    this.canvas.onpointerup = (event) => this.#release(event);
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-WHEEL_ZOOM * event.deltaY), event.offsetX, event.offsetY);
    };
  }

  /** Any of: `points`; their `colours`, null where dimmed; `labels` of text and point; `ringed` positions. */
  show(scene) {
    Object.assign(this.#scene, scene);
    this.#extent = [0, 1].map((axis) =>
      this.#scene.points.reduce((most, at) => Math.max(most, at[axis]), 0.01)
    );
    this.#redraw();
  }

  zoom(wanted, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const view = this.#view, factor = Math.max(1, Math.min(MOST_ZOOM, view.zoom * wanted)) / view.zoom;
    const [fromX, fromY] = [x - this.canvas.clientWidth / 2, y - this.canvas.clientHeight / 2];
    this.#view = {
      zoom: view.zoom * factor,
      x: fromX - (fromX - view.x) * factor,
      y: fromY - (fromY - view.y) * factor,
    };
    this.#redraw();
  }

  fit() {
    this.#view = { zoom: 1, x: 0, y: 0 };
    this.#redraw();
  }

  clearLasso() {
    this.#outline = [];
    this.#redraw();
    this.onlasso(null);
  }

  /** From the points' units to pixels. */
  get #transform() {
    const { clientWidth: width, clientHeight: height } = this.canvas, [wide, high] = this.#extent;
    const scale = this.#view.zoom * Math.min((width - 2 * MARGIN) / wide, (height - 2 * MARGIN) / high);
    return {
      scale,
      x: (width - scale * wide) / 2 + this.#view.x,
      y: (height - scale * high) / 2 + this.#view.y,
    };
  }

  #pointAt({ offsetX, offsetY }) {
    const { scale, x, y } = this.#transform;
    return [(offsetX - x) / scale, (offsetY - y) / scale];
  }

  #press(event) {
    this.canvas.setPointerCapture(event.pointerId);
    const pans = this.isPanning !== event.shiftKey || event.button === 1;
    this.#drag = { pans, path: [this.#pointAt(event)], length: 0, x: event.offsetX, y: event.offsetY };
  }

  #move(event) {
    const drag = this.#drag;
    if (!drag) return;
    const [across, down] = [event.offsetX - drag.x, event.offsetY - drag.y];
    Object.assign(drag, {
      x: event.offsetX,
      y: event.offsetY,
      length: drag.length + Math.hypot(across, down),
    });
    if (drag.pans) {
      this.#view.x += across;
      this.#view.y += down;
    } else {
      drag.path.push(this.#pointAt(event));
      if (drag.length > LEAST_LASSO) this.#outline = drag.path;
    }
    this.#redraw();
  }

  #release(event) {
    const drag = this.#drag, { points, colours } = this.#scene;
    this.#drag = null;
    if (!drag) return;
    if (drag.length <= LEAST_LASSO) {
      const [x, y] = this.#pointAt(event);
      const gaps = points.map((at, own) => colours[own] ? Math.hypot(at[0] - x, at[1] - y) : Infinity);
      const least = gaps.reduce((a, b) => Math.min(a, b), Infinity);
      if (least * this.#transform.scale < CLICK_RADIUS) this.onpick(gaps.indexOf(least));
      else if (this.#outline.length) this.clearLasso();
    } else if (!drag.pans) {
      this.onlasso([...points.keys()].filter((at) => isInside(points[at], drag.path)));
    }
  }

  #redraw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    const { canvas } = this, pen = canvas.getContext("2d"), { scale, x, y } = this.#transform;
    const { points, colours, labels, ringed } = this.#scene,
      pixels = (at) => [x + scale * at[0], y + scale * at[1]];
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const radius = Math.min(5, (points.length > 4000 ? 1.4 : 2.4) * this.#view.zoom ** 0.4);
    const dot = (at, size) => {
      pen.beginPath();
      pen.arc(...pixels(at), size, 0, 2 * Math.PI);
    };
    pen.globalAlpha = 0.8;
    for (const isLit of [false, true]) {
      points.forEach((at, own) => {
        if (Boolean(colours[own]) !== isLit) return;
        pen.fillStyle = colours[own] ?? "#eceff3";
        dot(at, radius);
        pen.fill();
      });
    }
    Object.assign(pen, { globalAlpha: 1, strokeStyle: "#1d2530", lineWidth: 1.5 });
    for (const own of ringed) {
      dot(points[own], radius + 2);
      pen.stroke();
    }
    pen.beginPath();
    this.#outline.forEach((at) => pen.lineTo(...pixels(at)));
    pen.closePath();
    Object.assign(pen, { fillStyle: "#1f5c991a", strokeStyle: "#1f5c99" });
    pen.fill();
    pen.stroke();
    const font = "600 12px system-ui, sans-serif";
    Object.assign(pen, {
      font,
      textAlign: "center",
      fillStyle: "#1d2530",
      strokeStyle: "#fffd",
      lineWidth: 3,
      lineJoin: "round",
    });
    for (const { text, point } of labels) {
      const [left, top] = pixels(point);
      pen.strokeText(text, left, top - LABEL_LIFT);
      pen.fillText(text, left, top - LABEL_LIFT);
    }
  }
}

/** By the even-odd rule. */
function isInside([x, y], outline) {
  let inside = false;
  outline.forEach(([x1, y1], at) => {
    const [x2, y2] = outline.at(at - 1);
    if ((y1 > y) !== (y2 > y) && x < x1 + (x2 - x1) * (y - y1) / (y2 - y1)) inside = !inside;
  });
  return inside;
}
