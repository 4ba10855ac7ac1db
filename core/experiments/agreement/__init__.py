"""How closely the forms and the kernel agree."""
