"""The text of the web page. `web_page.py` fills it in."""

from string import Template

PAGE = Template("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="nerfsmith">
<title>$title</title>
<link rel="icon" href="data:,">
<style>
  html, body { height: 100%; margin: 0; overflow: hidden; background: $background; }
  canvas { display: block; width: 100%; height: 100%; cursor: grab; }
  p {
    position: fixed; inset: auto 1em 1em; width: fit-content; margin: auto; padding: 0.5em 1em; border-radius: 0.5em;
    font: 15px system-ui, sans-serif; color: white; background: #000b; pointer-events: none;
  }
</style>
<script type="importmap">$import_map</script>
</head>
<body>
<canvas role="img" aria-label="$title" title="Drag to orbit, scroll to zoom, and right-drag to pan.
Double-click to go back."></canvas>
<p role="status">Loading…<noscript> This page needs JavaScript.</noscript></p>
<script type="module">
const settings = $settings;
const MAX_TURN = 0.5; // in radians. A forward-facing scene was seen only from the front
const canvas = document.querySelector("canvas"), message = document.querySelector("p");

function say(text) {
  message.textContent = text;
  message.hidden = !text;
}

function readSplats() {
  const text = atob(document.getElementById("splats").textContent), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

function orbitControls(OrbitControls, camera) {
  const controls = new OrbitControls(camera, canvas), distance = controls.getDistance();
  Object.assign(controls, { minDistance: distance / 50, maxDistance: distance * 20 });
  if (settings.forwardFacing) {
    const azimuth = controls.getAzimuthalAngle(), polar = controls.getPolarAngle();
    Object.assign(controls, { minAzimuthAngle: azimuth - MAX_TURN, maxAzimuthAngle: azimuth + MAX_TURN });
    Object.assign(controls, { minPolarAngle: polar - MAX_TURN, maxPolarAngle: polar + MAX_TURN, rotateSpeed: 0.2 });
  }
  canvas.addEventListener("dblclick", () => controls.reset());
  return controls;
}

// The window shows all of a photo's frame. In a forward-facing scene, which ends there, the frame fills the window.
function fitToWindow(renderer, camera) {
  const width = canvas.clientWidth || 1, height = canvas.clientHeight || 1, [x, y] = settings.halfFrame;
  camera.aspect = width / height;
  const halfHeight = (settings.forwardFacing ? Math.min : Math.max)(y, x / camera.aspect);
  camera.fov = (360 / Math.PI) * Math.atan(halfHeight);
  camera.updateProjectionMatrix();
  renderer.setDrawingBufferSize(width, height, Math.min(devicePixelRatio, 2));
}

async function show() {
  const context = canvas.getContext("webgl2", { antialias: false, depth: false });
  if (!context) return say("This page needs WebGL 2. Turn on the browser's graphics acceleration, or use another.");
  const modules = await Promise.all([
    import("three"), import("three/addons/controls/OrbitControls.js"), import("@sparkjsdev/spark"),
  ]).catch(console.error);
  if (!modules) return say("The viewer could not be loaded from cdn.jsdelivr.net. Connect to the internet and reload.");
  const [THREE, { OrbitControls }, { SparkRenderer, SplatMesh }] = modules;

  const splats = new SplatMesh({ fileBytes: readSplats(), fileType: "spz", extSplats: true });
  await splats.initialized;
  const renderer = new THREE.WebGLRenderer({ canvas, context }), scene = new THREE.Scene();
  scene.background = new THREE.Color("$background");
  const camera = new THREE.PerspectiveCamera(50, 1, 0.02, 1e5);
  camera.position.fromArray(settings.position);

  let waiting = false;
  function redraw() {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      renderer.render(scene, camera);
      if (spark.activeSplats && !context.isContextLost()) say("");
    });
  }
  // These options draw the splats as they were trained: sorted by camera z, and without Spark's coarser storage.
  const spark = new SparkRenderer({
    renderer, onDirty: redraw, ...settings.drawing,
    sortRadial: false, accumExtSplats: true, enableLod: false, maxPixelRadius: 8192,
  });
  scene.add(spark, splats);
  orbitControls(OrbitControls, camera).addEventListener("change", redraw);
  canvas.addEventListener("webglcontextlost", () => say("The browser has stopped WebGL. Reload the page."));
  new ResizeObserver(() => {
    fitToWindow(renderer, camera);
    redraw();
  }).observe(canvas);
}

show().catch((error) => say("The splats could not be shown: " + (error.message ?? error)));
</script>
<script id="splats" type="application/octet-stream">$splats</script>
</body>
</html>
""")
