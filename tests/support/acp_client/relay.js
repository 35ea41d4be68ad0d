// Runs the agent that the arguments name under the official client, which a test drives through JSON lines.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

const agent = spawn(process.argv[2], process.argv.slice(3), { stdio: ["pipe", "pipe", "inherit"] });
agent.on("close", (code) => process.exit(code ?? 1));
const tell = (event) => console.log(JSON.stringify(event));
const answers = [];

createInterface({ input: agent.stdout }).on("line", (raw) => tell({ raw }));

await acp
  .client({ name: "tests" })
  .onNotification(acp.methods.client.session.update, ({ params }) => tell({ update: params }))
  .onRequest(acp.methods.client.session.requestPermission, ({ params }) => {
    tell({ question: params });
    return new Promise((resolve) => answers.push(resolve));
  })
  .connectWith(acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)), async (peer) => {
    for await (const line of createInterface({ input: process.stdin })) {
      const { id, method, params, outcome } = JSON.parse(line);
      if (outcome) answers[id]({ outcome });
      else if (id === undefined) await peer.notify(method, params);
      else
        peer.request(method, params).then(
          (result) => tell({ id, result }),
          ({ code = null, message }) => tell({ id, error: { code, message } }),
        );
    }
    agent.stdin.end();
    await new Promise(() => {});
  })
  .catch((error) => {
    if (!agent.stdin.writableEnded) throw error; // or else the agent has left as it was asked to
  });
