"""The encryption of one test's people, by matrix-nio: one request and one answer for each line of JSON."""

import asyncio
import json
import logging
import sys

from nio import AsyncClient, AsyncClientConfig, Event, SyncResponse
from nio.crypto.attachments import decrypt_attachment, encrypt_attachment
from nio.exceptions import EncryptionError
from nio.store import SqliteMemoryStore


class Person(AsyncClient):
    held = None

    async def send(self, method, path, data=None, *args, **kwargs):
        if self.held is not None and "/sendToDevice/" in path:
            self.held.append(json.loads(data))
            data = '{"messages": {}}'
        return await super().send(method, path, data, *args, **kwargs)

    async def catch_up(self):
        response = await self.sync(timeout=0)
        assert isinstance(response, SyncResponse), response
        if self.should_upload_keys:
            await self.keys_upload()

    async def seal(self, room, content, hold_key):
        await self.catch_up()
        await self.joined_members(room)
        self.olm.users_for_key_query.update(self.rooms[room].users)
        await self.keys_query()
        if hold_key:
            self.invalidate_outbound_session(room)
        self.held = [] if hold_key else None
        if self.olm.should_share_group_session(room):
            await self.share_group_session(room, ignore_unverified_devices=True)
        held, self.held = self.held, None
        if hold_key:
            # Later messages get a key of their own, so that they do not give this one away.
            sealed = self.encrypt(room, "m.room.message", content)[1]
            self.invalidate_outbound_session(room)
            return {"content": sealed, "held": held}
        return {"content": self.encrypt(room, "m.room.message", content)[1]}

    async def unseal(self, events):
        await self.catch_up()
        return [self.unseal_one(event) for event in events]

    def unseal_one(self, event):
        if event["type"] != "m.room.encrypted":
            return event
        try:
            return self.decrypt_event(Event.parse_event(event)).source
        except EncryptionError:
            return event

    async def seal_file(self, text):
        sealed, keys = encrypt_attachment(text.encode())
        return {"bytes": list(sealed), "file": keys}

    async def unseal_file(self, sealed, file):
        return list(decrypt_attachment(bytes(sealed), file["key"]["k"], file["hashes"]["sha256"], file["iv"]))


async def main(homeserver, logins):
    people = {}
    config = AsyncClientConfig(encryption_enabled=True, store=SqliteMemoryStore, max_timeouts=0)
    for who, login in logins.items():
        people[who] = Person(homeserver, login["user_id"], config=config)
        people[who].restore_login(login["user_id"], login["device_id"], login["access_token"])
        await people[who].keys_upload()
    print("{}", flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        who, verb, arguments = json.loads(line)
        print(json.dumps(await getattr(people[who], verb)(**arguments)), flush=True)
    for person in people.values():
        await person.close()


logging.disable(logging.WARNING)
asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
