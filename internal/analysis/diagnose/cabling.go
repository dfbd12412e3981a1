package diagnose

func sightMiscabling(*look) {}
