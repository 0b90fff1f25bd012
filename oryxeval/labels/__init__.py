"""Human labels on outputs: out as a spreadsheet, and back into the store."""
