"""One plug-in of each kind. harstream imports a module only when it is used."""
