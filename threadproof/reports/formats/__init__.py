"""One module for each output. All take results that have been through `redaction.cleaned`."""
