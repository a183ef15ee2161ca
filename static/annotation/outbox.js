// Persists unacknowledged operations in localStorage. Each has its own key, so tabs never overwrite each other's.

import { config } from "./server.js";

const KEY_PREFIX = `operation:${config.owner}:`;

// Returns false if the localStorage quota is exceeded.
export function storeOperation(operation) {
  try {
    localStorage.setItem(KEY_PREFIX + operation.id, JSON.stringify(operation));
    return true;
  } catch {
    return false;
  }
}

export const deleteOperation = (id) => localStorage.removeItem(KEY_PREFIX + id);

// Calls `callback` with this user's stored operations, oldest first, and later with each one that another tab stores.
export function watchOperations(callback) {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(KEY_PREFIX));
  const operations = keys.map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean);
  for (const operation of operations.sort((first, second) => first.sequence - second.sequence)) callback(operation);
  addEventListener("storage", ({ key, newValue }) => key?.startsWith(KEY_PREFIX) && newValue && callback(JSON.parse(newValue)));
}
