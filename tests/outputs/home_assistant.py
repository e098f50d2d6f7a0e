"""Runs in Home Assistant's own Python: its core with only MQTT and automations. Prints what happens, as JSON lines.

Arguments: a folder that holds automations.yaml, the broker's port, and a free port.
"""

import asyncio
import json
import logging
import sys

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.setup import async_setup_component
from homeassistant.util.yaml import load_yaml


def say(**fields):
    print(json.dumps(fields, default=str), flush=True)


@core.callback
def on_change(event):
    state = event.data["new_state"]
    say(entity=event.data["entity_id"], state=state and state.state, attributes=state and dict(state.attributes))


async def main(folder, broker_port, http_port):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    hass.bus.async_listen("state_changed", on_change)
    hass.services.async_register("light", "toggle", lambda _: say(entity="light", state="toggled"))
    config = {
        "http": {"server_host": "127.0.0.1", "server_port": int(http_port)},
        "automation": load_yaml(f"{folder}/automations.yaml"),
    }
    for name in ("homeassistant", "http", "automation"):
        assert await async_setup_component(hass, name, config)
    await hass.async_start()
    broker = {"broker": "127.0.0.1", "port": int(broker_port)}
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    await hass.config_entries.flow.async_configure(flow["flow_id"], broker)
    await asyncio.Future()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(main(*sys.argv[1:]))
