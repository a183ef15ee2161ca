// Makes seeded edits through the editor's own modules, while requests are dropped and delayed. Resolves to its events.
// A "write" is a value that this user made or kept, and a "replace" one that the user saw and removed.
async ({ seed, isLast }) => {
  const EDIT_COUNT = 40;
  const directory = document.querySelector("script[src*='annotation/main']").src;
  const [{ getLabelDocument }, { applyOperations, createBox }, { config, sleep }] = await Promise.all(
    ["label-document.js", "operations.js", "server.js"].map((name) => import(new URL(name, directory))),
  );
  const labelDocument = getLabelDocument(config.photo);
  const createRandom = (state) => (count) => (state = (state * 48271) % 2147483647) % count;
  const [getEditChoice, getFaultChoice] = [createRandom(seed * 7919), createRandom(seed * 104729)];
  const [events, originalFetch] = [[], window.fetch];

  window.fetch = async (url, options) => {
    const fault = options?.method === "PATCH" && ["dropRequest", "dropResponse", "delay", null, null][getFaultChoice(5)];
    if (!fault) return originalFetch(url, options);
    events.push({ type: fault });
    if (fault === "dropResponse") await originalFetch(url, options);
    if (fault === "delay") sleep(getFaultChoice(400)).then(() => originalFetch(url, options)); // arrives after its retry
    throw new TypeError("Failed to fetch");
  };

  const listValues = (...contents) => contents.flatMap(({ boxes }) => boxes.flatMap(({ id, box, text }) => [`${id} ${text}`, `${id} ${box}`]));
  function recordChange(seenContents, change) {
    const seenValues = listValues(...seenContents);
    change();
    const values = listValues(labelDocument.content);
    events.push(...values.filter((value) => !seenValues.includes(value)).map((value) => ({ type: "write", value })));
    events.push(...seenValues.filter((value) => !values.includes(value)).map((value) => ({ type: "replace", value })));
  }

  function resolveConflict() {
    events.push({ type: "conflict" });
    // The prompt shows both versions.
    const { remote, pending } = labelDocument;
    recordChange([remote, applyOperations(remote, pending).content], () => labelDocument.resolveConflict(getEditChoice(2) === 0));
  }

  for (let index = 0; index < EDIT_COUNT; index++) {
    const { content } = labelDocument;
    const target = content.boxes[getEditChoice(3)];
    const [box, text] = [[index, seed, index + 100, seed + 50], `S${seed}N${index}`];
    const updateTarget = (fields) => labelDocument.applyEdit({ boxes: content.boxes.map((item) => (item === target ? { ...item, ...fields } : item)) });
    const addBox = () => labelDocument.applyEdit({ boxes: [...content.boxes, createBox({ kind: "plate", box, text })] });
    const edits = [
      addBox,
      addBox,
      () => updateTarget({ text }),
      () => updateTarget({ text }),
      () => updateTarget({ box }),
      () => labelDocument.applyEdit({ boxes: content.boxes.filter((item) => item !== target) }),
      () => labelDocument.applyEdit({ state: "verified" }),
      () => (events.push({ type: "undo" }), labelDocument.undo()),
      () => labelDocument.redo(),
    ];
    if (labelDocument.hasConflict) resolveConflict();
    else recordChange([content], edits[getEditChoice(edits.length)]);
    const requests = [labelDocument.saveOperations(), labelDocument.refreshLabels()];
    await (getEditChoice(3) ? sleep(5) : Promise.all(requests));
  }
  window.fetch = isLast ? originalFetch : () => Promise.reject(new TypeError("Failed to fetch"));
  while (isLast && labelDocument.pending.length) {
    if (labelDocument.hasConflict) resolveConflict();
    await Promise.all([labelDocument.saveOperations(), sleep(20)]);
  }
  return events;
}
