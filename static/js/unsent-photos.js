// Keeps photos in IndexedDB until the site has them, so that leaving the page loses none.

const STORE_NAME = "photos";

function awaitRequest(request) {
  return new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }));
}

const openRequest = indexedDB.open("unsent");
openRequest.onupgradeneeded = () => openRequest.result.createObjectStore(STORE_NAME);
const database = awaitRequest(openRequest);

// Resolves to undefined if the browser denies storage. The page then warns before it is left.
async function runRequest(createRequest) {
  try {
    return await awaitRequest(createRequest((await database).transaction(STORE_NAME, "readwrite").objectStore(STORE_NAME)));
  } catch {
    return undefined;
  }
}

export async function storeUnsentPhoto(item) {
  item.key ??= `${Date.now()}-${Math.random()}`;
  const { key, file, fields, takenAt } = item;
  item.isStored = Boolean(await runRequest((store) => store.put({ key, file, fields, takenAt, isStored: true }, key)));
}

export const deleteUnsentPhoto = ({ key }) => key && runRequest((store) => store.delete(key));
export const listUnsentPhotos = async () => (await runRequest((store) => store.getAll())) ?? [];
