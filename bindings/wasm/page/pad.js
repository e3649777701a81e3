// A canvas to draw on, with a mouse, a pen or a finger.

export class Pad {
  #context;
  isEmpty = true;

  constructor(canvas, onChange) {
    const context = (this.#context = canvas.getContext("2d", { willReadFrequently: true }));
    Object.assign(context, { lineWidth: 20, lineCap: "round", strokeStyle: "#000", fillStyle: "#fff" });
    this.clear();
    let [last, pen] = [];
    const draw = ({ offsetX, offsetY }) => {
      const point = [offsetX, offsetY].map((offset) => (offset * canvas.width) / canvas.clientWidth);
      context.beginPath();
      context.moveTo(...(last ?? point));
      context.lineTo(...(last = point));
      context.stroke();
      this.isEmpty = false;
      onChange();
    };
    // One pointer draws at a time: a second finger, or a palm, would join its stroke.
    canvas.onpointerdown = (event) => {
      if (pen !== undefined || event.button !== 0) return;
      canvas.setPointerCapture((pen = event.pointerId));
      last = undefined;
      draw(event);
    };
    canvas.onpointermove = (event) => event.pointerId === pen && draw(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      if (event.pointerId === pen) pen = undefined;
    };
  }

  clear() {
    this.#context.fillRect(0, 0, this.#context.canvas.width, this.#context.canvas.height);
    this.isEmpty = true;
  }

  /** The drawing at another size, with 1 for ink and 0 for paper. Each pixel is the mean of those under it. */
  pixels(height, width) {
    const side = this.#context.canvas.width;
    const { data } = this.#context.getImageData(0, 0, side, side);
    const span = (index, count) => [
      Math.floor((index * side) / count),
      Math.ceil(((index + 1) * side) / count),
    ];
    return new Float32Array(height * width).map((_, index) => {
      const [[top, bottom], [left, right]] = [
        span(Math.floor(index / width), height),
        span(index % width, width),
      ];
      let ink = 0;
      for (let y = top; y < bottom; y++)
        for (let x = left; x < right; x++) ink += 255 - data[4 * (y * side + x)];
      return ink / (255 * (bottom - top) * (right - left));
    });
  }
}
