"""A QGIS Processing provider that runs the ``aerofield`` command."""


def classFactory(iface: object) -> object:
    """Create the plugin. QGIS calls this when it loads the package."""
    from .plugin import Plugin

    return Plugin()
