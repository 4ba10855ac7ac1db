"""What all experiments share: options, results, errors, progress, the device and files."""
