// Loaded with --import ahead of the suite, to keep it on loopback.
import { Server } from "node:net";

// Its mock servers would listen on every interface. This is the one place where
// an address can be given without making listen() asynchronous.
const bind = Server.prototype._listen2;
Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  return bind.call(this, "127.0.0.1", port, 4, ...rest);
};

// It would try to fetch a client metadata document from a made-up host.
const fetchAnywhere = globalThis.fetch;
globalThis.fetch = (resource, options) =>
  ["localhost", "127.0.0.1"].includes(new URL(resource.url ?? resource).hostname)
    ? fetchAnywhere(resource, options)
    : Promise.reject(new Error("not on loopback"));
