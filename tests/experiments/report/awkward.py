AWKWARD = (
    r'=1+1 </script><script>document.title="ran"</script> <b>bold</b> | [a](b) & \input{x} $5_a^b$ 100% #1 '
    + "long" * 40
)
