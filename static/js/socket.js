// The one WebSocket of a page. It announces "connected" and each "frame", and reconnects by itself.
import { announce, byId } from "./dom.js";

const SIGNED_OUT = 4401;
const QUIET_MS = 20_000;
let socket, failures = 0, watchdog;

export const isConnected = () => socket?.readyState === WebSocket.OPEN;

export function send(type, sessionId, data = {}) {
  if (isConnected()) socket.send(JSON.stringify({ type, sessionId, data }));
}

function connect() {
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/`);
  socket.onopen = () => {
    send("ping"); // a server that is too busy accepts, and then closes
    expectLife();
    announce("connected");
  };
  socket.onmessage = ({ data }) => {
    failures = 0;
    byId("offline").hidden = true;
    expectLife();
    announce("frame", JSON.parse(data));
  };
  socket.onclose = ({ code }) => (code === SIGNED_OUT ? location.reload() : reconnect());
}

// After sleep or a change of network, a socket can be dead without ever closing.
function expectLife() {
  clearTimeout(watchdog);
  watchdog = setTimeout(() => {
    send("ping");
    watchdog = setTimeout(reconnect, QUIET_MS / 2);
  }, QUIET_MS);
}

function reconnect() {
  clearTimeout(watchdog);
  socket.onclose = socket.onmessage = null;
  socket.close();
  byId("offline").hidden = failures === 0;
  if (failures) announce("disconnected");
  setTimeout(connect, Math.min(3000, 200 * 2 ** failures++) * (0.5 + Math.random() / 2));
}

addEventListener("load", connect);
