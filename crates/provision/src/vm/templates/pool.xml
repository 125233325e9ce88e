<pool type='dir'>
  <name>{name}</name>
  <target><path>{path}</path></target>
</pool>
