// Canvas drawing for the viewer. These functions keep no state. Canvas coordinates are in pixels.

const BLUE = "#1f5fa8";
const ORANGE = "#d98200";
const GREY = "#8791a1";
const TEXT_COLOR = "#566173";
const FINGER_COLOR = "#d9dee6";
const GRID_LINE_COLOR = "#eef1f5";
// A colormap is a list of evenly spaced RGB stops.
const SEQUENTIAL_COLORMAP = [[0, 0, 4], [81, 18, 124], [183, 55, 121], [252, 137, 97], [252, 253, 191]];
const DIVERGING_COLORMAP = [[31, 95, 168], [240, 242, 245], [200, 60, 40]];
const FORCE_HISTORY_S = 15;
const MIN_FORCE_SCALE_N = 5;
const PAD_GAP_PX = 8;
const HAND_ACTION_NAMES = ["x", "y", "z", "about x", "about y", "about z"];
const FULL_SCALE_TICKS = 5;

function getElement(id) {
  return document.getElementById(id);
}

function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/** Return the CSS colour at `fraction` of a colormap, which is clamped to [0, 1]. */
function interpolateColor(colormap, fraction) {
  const position = clamp(fraction, 0, 1) * (colormap.length - 1);
  const index = Math.min(Math.floor(position), colormap.length - 2);
  const weight = position - index;
  const rgb = colormap[index].map((value, channel) => value + (colormap[index + 1][channel] - value) * weight);
  return `rgb(${rgb})`;
}

/** Clear a canvas, set its caption if one is given, and return its 2D context. */
function resetCanvas(id, caption) {
  const canvas = getElement(id);
  const context = canvas.getContext("2d");
  context.reset();
  context.font = "12px system-ui";
  if (caption) canvas.nextElementSibling.textContent = caption;
  return context;
}

function drawPolyline(context, points, color, dashPattern = []) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.strokeStyle = color;
  context.setLineDash(dashPattern);
  context.stroke();
}

/** Draw one cell per taxel. Portrait pads are side by side. Landscape pads are stacked, the left above the right. */
function drawPads(id, grid, values, {label, colormap, min, max, unit = "", landscapeCellPx = 5}) {
  const [padCount, rowCount, columnCount] = grid;
  const isPortrait = rowCount > columnCount;
  const cellWidth = isPortrait ? 24 : landscapeCellPx;
  const cellHeight = isPortrait ? 23 : landscapeCellPx;
  const padOffsetX = isPortrait ? columnCount * cellWidth + PAD_GAP_PX : 0;
  const padOffsetY = isPortrait ? 0 : rowCount * cellHeight + PAD_GAP_PX;

  const canvas = getElement(id);
  canvas.width = columnCount * cellWidth + (padCount - 1) * padOffsetX;
  canvas.height = rowCount * cellHeight + (padCount - 1) * padOffsetY;
  canvas.parentElement.style.width = `${canvas.width}px`;
  if (!values) {
    resetCanvas(id, `${label}: no data`);
    return;
  }
  const context = resetCanvas(id, `${label}, ${min} to ${Number(max.toPrecision(2))}${unit}`);
  values.forEach((value, index) => {
    const pad = Math.floor(index / (rowCount * columnCount));
    const row = Math.floor(index / columnCount) % rowCount;
    const column = index % columnCount;
    context.fillStyle = value === null ? GREY : interpolateColor(colormap, (value - min) / (max - min));
    context.fillRect(cellWidth * column + pad * padOffsetX, cellHeight * row + pad * padOffsetY, cellWidth, cellHeight);
  });
}

/** Draw the fingers and the taxels, given in mm in the gripper's base frame, in an oblique projection. */
function drawGripper(grid, positionsMm, response, maxResponse, yawRad) {
  const [padCount, rowCount, columnCount] = grid;
  const cos = Math.cos(yawRad);
  const sin = Math.sin(yawRad);
  const computeDepth = ([x, y]) => y * cos + x * sin;
  const projectPoint = ([x, y, z]) => [
    150 + 1.75 * (x * cos - y * sin),
    166 - 1.55 * (z - 62) - 0.45 * computeDepth([x, y]),
  ];

  const context = resetCanvas("gripper");
  context.lineWidth = 9;
  context.lineCap = "round";
  context.lineJoin = "round";
  for (let pad = 0; pad < padCount; pad++) {
    const sign = pad === 0 ? 1 : -1;
    const [x, , z] = positionsMm[(pad + 1) * rowCount * columnCount - 1];  // The pad's last taxel.
    const fingerPointsMm = [[0, 0, 70], [30 * sign, 0, 70], [x + 14 * sign, 0, z - 12], [x + 6 * sign, 0, z + 20]];
    drawPolyline(context, fingerPointsMm.map(projectPoint), FINGER_COLOR);
  }

  const markerScale = Math.min(1, 12 / columnCount);
  const indicesBackToFront = [...positionsMm.keys()].sort(
    (first, second) => computeDepth(positionsMm[second]) - computeDepth(positionsMm[first]),
  );
  for (const index of indicesBackToFront) {
    const fraction = (response?.[index] ?? 0) / maxResponse;
    context.beginPath();
    context.arc(...projectPoint(positionsMm[index]), markerScale * (2 + 3.5 * fraction), 0, 2 * Math.PI);
    context.fillStyle = interpolateColor(SEQUENTIAL_COLORMAP, fraction);
    context.fill();
  }
}

function formatForceCaption(lastSample) {
  if (!lastSample) return "Grip force: no data";
  const target = lastSample.targetN ? `, target ${lastSample.targetN} N (dashed)` : "";
  return `Grip force ${lastSample.forceN.toFixed(1)} N${target}, over the last ${FORCE_HISTORY_S} s`;
}

/** Plot the grip force and its target, and mark each mask change. A sample is {timeS, forceN, targetN, mask}. */
function drawForce(samples, nowS) {
  const [left, right, top, bottom] = [40, 650, 10, 160];
  const maxForceN = Math.max(MIN_FORCE_SCALE_N, ...samples.flatMap(sample => [sample.forceN, sample.targetN ?? 0]));
  const axisLimitN = 1.2 * maxForceN;
  const toX = timeS => right - (right - left) * (nowS - timeS) / FORCE_HISTORY_S;
  const toY = forceN => bottom - (bottom - top) * forceN / axisLimitN;

  const context = resetCanvas("force", formatForceCaption(samples.at(-1)));
  context.fillStyle = TEXT_COLOR;
  for (const tickN of [0, Math.round(maxForceN / 2), Math.round(maxForceN)]) {
    drawPolyline(context, [[left, toY(tickN)], [right, toY(tickN)]], GRID_LINE_COLOR);
    context.fillText(`${tickN} N`, 0, toY(tickN) + 4);
  }
  samples.forEach((sample, index) => {
    const isNewMask = sample.mask && sample.mask !== samples[index - 1]?.mask;
    if (!isNewMask) return;
    const x = toX(sample.timeS);
    drawPolyline(context, [[x, bottom], [x, top]], GREY);
    context.fillText(sample.mask, x + 4, top + 10);
  });
  context.lineWidth = 1.5;
  const samplesWithTarget = samples.filter(sample => sample.targetN);
  drawPolyline(context, samplesWithTarget.map(sample => [toX(sample.timeS), toY(sample.targetN)]), ORANGE, [5, 4]);
  drawPolyline(context, samples.map(sample => [toX(sample.timeS), toY(sample.forceN)]), BLUE);
}

/** Draw one bar per action component: six normalized values for the hand, or one gripper step in ticks. */
function drawAction(action = []) {
  const zeroX = 190;
  const maxBarWidth = 100;
  const rowHeight = 27;
  const movesHand = action.length > 1;
  const names = movesHand ? HAND_ACTION_NAMES : ["ticks"];
  const fullScale = movesHand ? 1 : FULL_SCALE_TICKS;

  const context = resetCanvas("action");
  drawPolyline(context, [[zeroX, 0], [zeroX, context.canvas.height]], GREY);
  action.forEach((value, index) => {
    context.fillStyle = BLUE;
    context.fillRect(zeroX, 8 + rowHeight * index, maxBarWidth * clamp(value / fullScale, -1, 1), 18);
    context.fillStyle = TEXT_COLOR;
    context.fillText(`${names[index]} ${value.toFixed(2)}`, 0, 21 + rowHeight * index);
  });
}
