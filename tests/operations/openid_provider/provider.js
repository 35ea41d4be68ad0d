// A certified OpenID Connect provider on loopback. Its sign-in page takes any name, which becomes the subject.
import Provider from "oidc-provider";

const [port, callback] = process.argv.slice(2);
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "retinue", client_secret: "the client's secret+%", redirect_uris: [callback] }],
  pkce: { required: () => true },
  // Every account claims to be the admin, by name and by address.
  claims: { openid: ["sub", "preferred_username", "email"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, preferred_username: "ada", email: "ada@example.com" }),
  }),
});
provider.listen(port, "127.0.0.1", () => console.log("listening"));
