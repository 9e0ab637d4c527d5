"""Turns the settings into the channels that alerts go to."""

from alerts.channels.alertmanager import AlertmanagerChannel
from alerts.channels.base import Channel
from alerts.channels.webhook import WebhookChannel
from monitor.common.errors import MonitorError
from monitor.config.settings import Settings


def open_channels(settings: Settings) -> list[Channel]:
    """Builds the configured channels, without contacting any."""
    channels: list[Channel] = [
        *(WebhookChannel(name, str(each.url)) for name, each in settings.webhooks.items()),
        *(
            AlertmanagerChannel(name, str(each.url))
            for name, each in settings.alertmanagers.items()
        ),
    ]
    if settings.apprise:
        # Imported only when needed: Apprise loads over a hundred plugins.
        from alerts.channels.apprise import AppriseChannel

        try:
            channels += [AppriseChannel(name, each.url) for name, each in settings.apprise.items()]
        except ValueError as error:
            raise MonitorError(str(error)) from error
    return channels
