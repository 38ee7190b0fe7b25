version: 1
transform:
  default:
    writeStrategy:
      type: OVERWRITE
