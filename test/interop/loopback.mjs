// server-everything listens on every interface and has no setting to prevent it.
// Preloaded with --import, this keeps it on loopback and prints where.
import { Server } from "node:net";

const listen = Server.prototype.listen;

Server.prototype.listen = function (port, ...rest) {
  this.once("listening", () => {
    const bound = this.address();
    console.log(`listening on ${bound.address}:${bound.port}`);
  });
  return listen.call(this, Number(port), "127.0.0.1", rest.find((arg) => typeof arg === "function"));
};
