// Loaded with --import ahead of server-everything.
import { webcrypto } from "node:crypto";
import { Server } from "node:net";

// Its streamable HTTP transport needs a global that Node 18 lacks.
globalThis.crypto ??= webcrypto;

// It listens on every interface and has no setting to prevent it, so this keeps
// it on loopback and prints where.
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  this.once("listening", () => {
    const bound = this.address();
    console.log(`listening on ${bound.address}:${bound.port}`);
  });
  return listen.call(this, Number(port), "127.0.0.1", rest.find((arg) => typeof arg === "function"));
};
