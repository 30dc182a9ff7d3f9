# Written by test/release/pin.ts from the build of release 0.1.0. Do not edit it.
jobs:
  fingerprint: ac061c0a28478161
  traits: 8faaa9ac d7b30d37 cd1433a9 54a76717
  inputs:
    - plans.positions
    - plans.users
    - plans._evert.mail.jobs
  output: plans.jobs
  outputSchema: '{"type":"record","name":"evert.joins.jobs","fields":[{"name":"id","type":"int"},{"name":"user_id","type":["null","long"],"default":null},{"name":"title","type":["null","string"],"default":null},{"name":"started","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"holder","type":["null",{"type":"record","name":"evert.joins.jobs.holderRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null}]}'
  tableKey: '[{"field":"id","kind":"integer"}]'
  ownTopics:
    plans._evert.mail.jobs: no schema
    plans._evert.state.jobs: no schema
    plans.jobs._evert: no schema
  stateFormat: 1
  stores:
    worker-0/_state/0: ebba1dd1-2c53-4ab5-bd89-cb3681ab0dc5
    worker-0/_state/1: ebba1dd1-2c53-4ab5-bd89-cb3681ab0dc5
totals:
  fingerprint: 10d24e17ab0ae38a
  traits: ''
  inputs:
    - plans.visits
    - plans._evert.retries.totals
    - plans._evert.repartition.totals.by.1
  output: plans.totals
  outputSchema: '{"type":"record","name":"evert.aggregates.totals","fields":[{"name":"page","type":"string"},{"name":"visits","type":"long"}]}'
  tableKey: '[{"field":"page","kind":"text"}]'
  ownTopics:
    plans._evert.repartition.totals.by.1: '{"type":"record","name":"Visit","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null}]}'
    plans._evert.state.totals: no schema
    plans.totals._evert: no schema
  stateFormat: 1
  stores:
    rows-0/0: 72d77bc54a9a0a2c
    worker-0/_state/0: 37839190-96a2-4392-967f-c5902150bfdf
own-key-first:
  fingerprint: d9e93ed1d9a03034
  traits: 8faaa9ac e727a99b e92bbd08 7e8fa2e0 b4c5993a fe23666b c4508aed 12d13512 3ad5c12a d3182b68 8a08c46b 1acf0295 53248be1 59913b37
  inputs:
    - plans.clicks
    - plans._evert.retries.own-key-first
    - plans._evert.repartition.own-key-first.userid.2
    - plans._evert.repartition.own-key-first.origin.companyid.1
    - plans._evert.repartition.own-key-first.user.company_id.2
  output: plans.own-key-first
  outputSchema: '{"type":"record","name":"evert.joins.own_key_first","fields":[{"name":"userId","type":"long"},{"name":"type","type":"string"},{"name":"ms","type":"int"},{"name":"origin","type":{"type":"record","name":"Origin","fields":[{"name":"companyId","type":"int"}]}},{"name":"company","type":["null",{"type":"record","name":"evert.joins.own_key_first.companyRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null},{"name":"user","type":["null",{"type":"record","name":"evert.joins.own_key_first.userRow","fields":[{"name":"name","type":["null","string"],"default":null},{"name":"company_id","type":["null","int"],"default":null}]}],"default":null},{"name":"owner","type":["null",{"type":"record","name":"evert.joins.own_key_first.ownerRow","fields":[{"name":"id","type":"long"},{"name":"name","type":["null","string"],"default":null},{"name":"email","type":["null","string"],"default":null},{"name":"company_id","type":["null","int"],"default":null},{"name":"joined","type":["null",{"type":"long","logicalType":"timestamp-micros"}],"default":null},{"name":"score","type":["null","string"],"default":null}]}],"default":null}]}'
  tableKey: none
  ownTopics:
    plans._evert.repartition.own-key-first.userid.2: '{"type":"record","name":"evert.joins.own_key_first","fields":[{"name":"userId","type":"long"},{"name":"type","type":"string"},{"name":"ms","type":"int"},{"name":"origin","type":{"type":"record","name":"Origin","fields":[{"name":"companyId","type":"int"}]}}]}'
    plans._evert.repartition.own-key-first.origin.companyid.1: '{"type":"record","name":"evert.joins.own_key_first","fields":[{"name":"userId","type":"long"},{"name":"type","type":"string"},{"name":"ms","type":"int"},{"name":"origin","type":{"type":"record","name":"Origin","fields":[{"name":"companyId","type":"int"}]}},{"name":"user","type":["null",{"type":"record","name":"evert.joins.own_key_first.userRow","fields":[{"name":"name","type":["null","string"],"default":null},{"name":"company_id","type":["null","int"],"default":null}]}],"default":null}]}'
    plans._evert.repartition.own-key-first.user.company_id.2: '{"type":"record","name":"evert.joins.own_key_first","fields":[{"name":"userId","type":"long"},{"name":"type","type":"string"},{"name":"ms","type":"int"},{"name":"origin","type":{"type":"record","name":"Origin","fields":[{"name":"companyId","type":"int"}]}},{"name":"user","type":["null",{"type":"record","name":"evert.joins.own_key_first.userRow","fields":[{"name":"name","type":["null","string"],"default":null},{"name":"company_id","type":["null","int"],"default":null}]}],"default":null},{"name":"company","type":["null",{"type":"record","name":"evert.joins.own_key_first.companyRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null}]}'
  stateFormat: none
  stores:
    worker-0/company/0: 6e87abe3c9a40072
    worker-0/owner/0: 9bc4f419233c5dbd
    worker-0/owner/1: 9bc4f419233c5dbd
    worker-0/user/0: c08412fa675936cc
    worker-0/user/1: c08412fa675936cc
lookup-options:
  fingerprint: dee006f9591cc40d
  traits: 8faaa9ac e92bbd08 fffec4c8 e727a99b 929a7cfc 64fb06da 8109f39c 3851785c d81e2968 77609472 ed62fb6c e7e6b459 02bf964e c4508aed f130a24b
  inputs:
    - plans.visits
    - plans._evert.retries.lookup-options
    - plans._evert.repartition.lookup-options.userid.2
  output: plans.lookup-options
  outputSchema: '{"type":"record","name":"evert.joins.lookup_options","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"user","type":["null",{"type":"record","name":"evert.joins.lookup_options.userRow","fields":[{"name":"name","type":["null","string"],"default":null},{"name":"email","type":["null","string"],"default":null}]}],"default":null},{"name":"byEmail","type":["null",{"type":"record","name":"evert.joins.lookup_options.byEmailRow","fields":[{"name":"id","type":"long"}]}],"default":null},{"name":"company","type":["null",{"type":"record","name":"evert.joins.lookup_options.companyRow","fields":[{"name":"id","type":"int"},{"name":"name","type":["null","string"],"default":null},{"name":"owner_id","type":["null","long"],"default":null}]}],"default":null},{"name":"tariff","type":["null",{"type":"record","name":"evert.joins.lookup_options.tariffRow","fields":[{"name":"ms","type":"int"}]}],"default":null}]}'
  tableKey: none
  ownTopics:
    plans._evert.repartition.lookup-options.userid.2: '{"type":"record","name":"evert.joins.lookup_options","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"byEmail","type":["null",{"type":"record","name":"evert.joins.lookup_options.byEmailRow","fields":[{"name":"id","type":"long"}]}],"default":null},{"name":"company","type":["null",{"type":"record","name":"evert.joins.lookup_options.companyRow","fields":[{"name":"id","type":"int"},{"name":"name","type":["null","string"],"default":null},{"name":"owner_id","type":["null","long"],"default":null}]}],"default":null},{"name":"tariff","type":["null",{"type":"record","name":"evert.joins.lookup_options.tariffRow","fields":[{"name":"ms","type":"int"}]}],"default":null}]}'
  stateFormat: none
  stores:
    worker-0/byEmail/whole: c2e52d379259f18b
    worker-0/company/whole: f70ebd2759e08542
    worker-0/tariff/whole: 2c110e6d2ea84388
    worker-0/user/0: 5cae383c406f77b0
    worker-0/user/1: 5cae383c406f77b0
kinds-of-key:
  fingerprint: cf2238c29228c660
  traits: 8faaa9ac fb11b6ee c8ba8bca 7f5e47e4 0eb47499 d5efd151 7f9dfebb 1c2798a9 9ac7c9d6 bf2a8642 8cf4130a 745be3f6 77344804 5ecb951b 513ec04c 8ebe5494 29c9436b be3c15c6 116d08b8 e448d115 932eb001
  inputs:
    - plans.visits
    - plans._evert.retries.kinds-of-key
    - plans._evert.repartition.kinds-of-key.page-ms.1
    - plans._evert.repartition.kinds-of-key.id-ms.1
    - plans._evert.repartition.kinds-of-key.device.1
    - plans._evert.repartition.kinds-of-key.page.1
    - plans._evert.repartition.kinds-of-key.page.1.ee5d
  output: plans.kinds-of-key
  outputSchema: '{"type":"record","name":"evert.joins.kinds_of_key","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"inOrder","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.inOrderRow","fields":[{"name":"amount","type":["null","string"],"default":null}]}],"default":null},{"name":"byColumn","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.byColumnRow","fields":[{"name":"amount","type":["null","string"],"default":null}]}],"default":null},{"name":"gadget","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.gadgetRow","fields":[{"name":"kind","type":["null","string"],"default":null}]}],"default":null},{"name":"pageAsUuid","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.pageAsUuidRow","fields":[{"name":"kind","type":["null","string"],"default":null}]}],"default":null},{"name":"pageAsInteger","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.pageAsIntegerRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null}]}'
  tableKey: none
  ownTopics:
    plans._evert.repartition.kinds-of-key.page-ms.1: '{"type":"record","name":"evert.joins.kinds_of_key","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null}]}'
    plans._evert.repartition.kinds-of-key.id-ms.1: '{"type":"record","name":"evert.joins.kinds_of_key","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"inOrder","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.inOrderRow","fields":[{"name":"amount","type":["null","string"],"default":null}]}],"default":null}]}'
    plans._evert.repartition.kinds-of-key.device.1: '{"type":"record","name":"evert.joins.kinds_of_key","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"inOrder","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.inOrderRow","fields":[{"name":"amount","type":["null","string"],"default":null}]}],"default":null},{"name":"byColumn","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.byColumnRow","fields":[{"name":"amount","type":["null","string"],"default":null}]}],"default":null}]}'
    plans._evert.repartition.kinds-of-key.page.1: '{"type":"record","name":"evert.joins.kinds_of_key","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"inOrder","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.inOrderRow","fields":[{"name":"amount","type":["null","string"],"default":null}]}],"default":null},{"name":"byColumn","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.byColumnRow","fields":[{"name":"amount","type":["null","string"],"default":null}]}],"default":null},{"name":"gadget","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.gadgetRow","fields":[{"name":"kind","type":["null","string"],"default":null}]}],"default":null}]}'
    plans._evert.repartition.kinds-of-key.page.1.ee5d: '{"type":"record","name":"evert.joins.kinds_of_key","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"inOrder","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.inOrderRow","fields":[{"name":"amount","type":["null","string"],"default":null}]}],"default":null},{"name":"byColumn","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.byColumnRow","fields":[{"name":"amount","type":["null","string"],"default":null}]}],"default":null},{"name":"gadget","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.gadgetRow","fields":[{"name":"kind","type":["null","string"],"default":null}]}],"default":null},{"name":"pageAsUuid","type":["null",{"type":"record","name":"evert.joins.kinds_of_key.pageAsUuidRow","fields":[{"name":"kind","type":["null","string"],"default":null}]}],"default":null}]}'
  stateFormat: none
  stores:
    worker-0/byColumn/0: b2edc92ad3c4bba8
    worker-0/gadget/0: 2cd29c8825cd5100
    worker-0/inOrder/0: d9a788d5e828d378
    worker-0/pageAsInteger/0: 343678595b42f5df
    worker-0/pageAsUuid/0: 6b9048f704a7921a
select-items:
  fingerprint: 5fbeb806ef24dcb2
  traits: fa7a0b1d 3450e70b 7f5e47e4 50c8bff5 2ee15515 bcf46902 246ead2a 3851785c a3ab29f5 8a08c46b 6c8c80f1 77344804 5d9269a3 513ec04c
  inputs:
    - plans.visits
    - plans._evert.retries.select-items.v2
    - plans._evert.repartition.select-items.v2.ms.1
    - plans._evert.repartition.select-items.v2.device.1
  output: custom-topic.v2
  outputSchema: '{"type":"record","name":"evert.joins.select_items","fields":[{"name":"at","type":["null",{"type":"long","logicalType":"timestamp-millis"}],"default":null},{"name":"name","type":["null","string"],"default":null},{"name":"owner_id","type":["null","long"],"default":null},{"name":"gadget","type":["null",{"type":"record","name":"evert.joins.select_items.gadgetRow","fields":[{"name":"kind","type":["null","string"],"default":null}]}],"default":null},{"name":"kind","type":["null","string"],"default":null},{"name":"doubled","type":["null","int"],"default":null},{"name":"Title","type":["null","string"],"default":null},{"name":"loud","type":["null","string"],"default":null}]}'
  tableKey: none
  ownTopics:
    plans._evert.repartition.select-items.v2.ms.1: '{"type":"record","name":"evert.joins.select_items","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null}]}'
    plans._evert.repartition.select-items.v2.device.1: '{"type":"record","name":"evert.joins.select_items","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"company","type":["null",{"type":"record","name":"evert.joins.select_items.companyRow","fields":[{"name":"name","type":["null","string"],"default":null},{"name":"owner_id","type":["null","long"],"default":null}]}],"default":null}]}'
  stateFormat: none
  stores:
    worker-0/company/0: c29f148e47d97362
    worker-0/gadget/0: 9d8dceacc4b7116f
select-stars:
  fingerprint: 9c0f9eeda78251bd
  traits: 8faaa9ac e727a99b 21791135 3851785c a52855a4 8a08c46b
  inputs:
    - plans.visits
    - plans._evert.retries.select-stars
    - plans._evert.repartition.select-stars.ms.1
  output: plans.select-stars
  outputSchema: '{"type":"record","name":"evert.joins.select_stars","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"company","type":["null",{"type":"record","name":"evert.joins.select_stars.companyRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null},{"name":"company_name","type":["null","string"],"default":null}]}'
  tableKey: none
  ownTopics:
    plans._evert.repartition.select-stars.ms.1: '{"type":"record","name":"evert.joins.select_stars","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null}]}'
  stateFormat: none
  stores:
    worker-0/company/0: 6e8a4bb88637ad25
select-stream-star:
  fingerprint: be33ffc5c6d0a87a
  traits: 8faaa9ac c553d709
  inputs:
    - plans.visits
    - plans._evert.retries.select-stream-star
  output: plans.select-stream-star
  outputSchema: '{"type":"record","name":"evert.joins.select_stream_star","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"zero","type":["null","int"],"default":null}]}'
  tableKey: none
  ownTopics: {}
  stateFormat: none
  stores: {}
statement:
  fingerprint: 2d9cd36acf59af74
  traits: fa7a0b1d 8cade75e 1f4622ca 1ff55216 0445a9b3 d8a9f63e 793a214c 25a7e732 87a6da2e a2e5a7b9 fd6c030e 25a697c4 ec0d7ac3 3077b2dd 0c07c542 34d083cc 5c26f3ed
  inputs:
    - plans.visits
    - plans._evert.retries.statement
    - plans._evert.repartition.statement.userid.2
    - plans._evert.repartition.statement.page-ms.1
    - plans._evert.repartition.statement.device.1
  output: plans.statement
  outputSchema: '{"type":"record","name":"evert.joins.statement","fields":[{"name":"at","type":["null",{"type":"long","logicalType":"timestamp-millis"}],"default":null},{"name":"name","type":["null","string"],"default":null},{"name":"company","type":["null","string"],"default":null},{"name":"cost","type":["null","string"],"default":null},{"name":"d","type":["null",{"type":"record","name":"evert.joins.statement.dRow","fields":[{"name":"id","type":{"type":"string","logicalType":"uuid"}},{"name":"kind","type":["null","string"],"default":null}]}],"default":null}]}'
  tableKey: none
  ownTopics:
    plans._evert.repartition.statement.userid.2: '{"type":"record","name":"evert.joins.statement","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null}]}'
    plans._evert.repartition.statement.page-ms.1: '{"type":"record","name":"evert.joins.statement","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"u","type":["null",{"type":"record","name":"evert.joins.statement.uRow","fields":[{"name":"name","type":["null","string"],"default":null},{"name":"company_id","type":["null","int"],"default":null}]}],"default":null},{"name":"c","type":["null",{"type":"record","name":"evert.joins.statement.cRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null}]}'
    plans._evert.repartition.statement.device.1: '{"type":"record","name":"evert.joins.statement","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"u","type":["null",{"type":"record","name":"evert.joins.statement.uRow","fields":[{"name":"name","type":["null","string"],"default":null},{"name":"company_id","type":["null","int"],"default":null}]}],"default":null},{"name":"c","type":["null",{"type":"record","name":"evert.joins.statement.cRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null},{"name":"p","type":["null",{"type":"record","name":"evert.joins.statement.pRow","fields":[{"name":"amount","type":["null","string"],"default":null}]}],"default":null}]}'
  stateFormat: none
  stores:
    worker-0/c/whole: e2e56594d3151426
    worker-0/d/0: 10a7d0b7718e2dbd
    worker-0/p/0: bf6f3bfee11fd0a8
    worker-0/u/0: 30558c45504f29ea
    worker-0/u/1: 30558c45504f29ea
statement-star:
  fingerprint: a22142a827b12240
  traits: 8faaa9ac 72f638a4 6ba92cde a74128cd 8a0b2ee3
  inputs:
    - plans.clicks
    - plans._evert.retries.statement-star
    - plans._evert.repartition.statement-star.ms.1
  output: plans.statement-star
  outputSchema: '{"type":"record","name":"evert.joins.statement_star","fields":[{"name":"userId","type":"long"},{"name":"type","type":"string"},{"name":"ms","type":"int"},{"name":"origin","type":{"type":"record","name":"Origin","fields":[{"name":"companyId","type":"int"}]}},{"name":"id","type":["null","int"],"default":null},{"name":"name","type":["null","string"],"default":null},{"name":"owner_id","type":["null","long"],"default":null}]}'
  tableKey: none
  ownTopics:
    plans._evert.repartition.statement-star.ms.1: '{"type":"record","name":"evert.joins.statement_star","fields":[{"name":"userId","type":"long"},{"name":"type","type":"string"},{"name":"ms","type":"int"},{"name":"origin","type":{"type":"record","name":"Origin","fields":[{"name":"companyId","type":"int"}]}}]}'
  stateFormat: none
  stores:
    worker-0/companies/0: ab9039cdf8057a4e
statement-lookup-star:
  fingerprint: 6399b962e0d0c276
  traits: aa851f33 c08b7dff 35106bc7 9a360375 292598e9
  inputs:
    - plans.visits
    - plans._evert.retries.statement-lookup-star
    - plans._evert.repartition.statement-lookup-star.ms.1
  output: plans.statement-lookup-star
  outputSchema: '{"type":"record","name":"evert.joins.statement_lookup_star","fields":[{"name":"page","type":["null","string"],"default":null},{"name":"id","type":["null","int"],"default":null},{"name":"name","type":["null","string"],"default":null},{"name":"owner_id","type":["null","long"],"default":null}]}'
  tableKey: none
  ownTopics:
    plans._evert.repartition.statement-lookup-star.ms.1: '{"type":"record","name":"evert.joins.statement_lookup_star","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null}]}'
  stateFormat: none
  stores:
    worker-0/c/0: 0a0bbfda817516ad
every-sql-node:
  fingerprint: 946992d7b5009f15
  traits: 8faaa9ac
  inputs:
    - plans.visits
    - plans._evert.retries.every-sql-node
  output: plans.every-sql-node
  outputSchema: '{"type":"record","name":"evert.joins.every_sql_node","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null}]}'
  tableKey: none
  ownTopics: {}
  stateFormat: none
  stores: {}
of-changes:
  fingerprint: a65124dfac0f8377
  traits: 8faaa9ac e727a99b 4fc2d2f9 ed5a323e 8a08c46b
  inputs:
    - plans.user-edits
    - plans._evert.retries.of-changes
    - plans._evert.repartition.of-changes.after.company_id.1
  output: plans.of-changes
  outputSchema: '{"type":"record","name":"evert.joins.of_changes","fields":[{"name":"op","type":"string"},{"name":"before","type":["null",{"type":"record","name":"evert.tables.users","fields":[{"name":"id","type":"long"},{"name":"name","type":["null","string"],"default":null},{"name":"email","type":["null","string"],"default":null},{"name":"company_id","type":["null","int"],"default":null},{"name":"joined","type":["null",{"type":"long","logicalType":"timestamp-micros"}],"default":null},{"name":"score","type":["null","string"],"default":null}]}],"default":null},{"name":"after","type":["null","evert.tables.users"],"default":null},{"name":"company","type":["null",{"type":"record","name":"evert.joins.of_changes.companyRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null}]}'
  tableKey: none
  ownTopics:
    plans._evert.repartition.of-changes.after.company_id.1: '{"type":"record","name":"evert.joins.of_changes","fields":[{"name":"op","type":"string"},{"name":"before","type":["null",{"type":"record","name":"evert.tables.users","fields":[{"name":"id","type":"long"},{"name":"name","type":["null","string"],"default":null},{"name":"email","type":["null","string"],"default":null},{"name":"company_id","type":["null","int"],"default":null},{"name":"joined","type":["null",{"type":"long","logicalType":"timestamp-micros"}],"default":null},{"name":"score","type":["null","string"],"default":null}]}],"default":null},{"name":"after","type":["null","evert.tables.users"],"default":null}]}'
  stateFormat: none
  stores:
    worker-0/company/0: 2984fd4d1a9107b5
of-a-join:
  fingerprint: d62c901a1aeff6e8
  traits: 8faaa9ac 07f8b000 ccc865a0 c0049ae9 92f204e7 923cfee6 a159bf85 cdf80b0f 5dd65366 5276e58f
  inputs:
    - plans.select-stars
    - plans._evert.retries.of-a-join
    - plans._evert.repartition.of-a-join.ms.1
    - plans._evert.repartition.of-a-join.page.1
  output: plans.of-a-join
  outputSchema: '{"type":"record","name":"evert.joins.of_a_join","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"company","type":["null",{"type":"record","name":"evert.joins.select_stars.companyRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null},{"name":"company_name","type":["null","string"],"default":null},{"name":"job","type":["null",{"type":"record","name":"evert.joins.of_a_join.jobRow","fields":[{"name":"title","type":["null","string"],"default":null},{"name":"holder","type":["null",{"type":"record","name":"evert.joins.jobs.holderRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null}]}],"default":null},{"name":"total","type":["null",{"type":"record","name":"evert.joins.of_a_join.totalRow","fields":[{"name":"visits","type":"long"}]}],"default":null}]}'
  tableKey: none
  ownTopics:
    plans._evert.repartition.of-a-join.ms.1: '{"type":"record","name":"evert.joins.of_a_join","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"company","type":["null",{"type":"record","name":"evert.joins.select_stars.companyRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null},{"name":"company_name","type":["null","string"],"default":null}]}'
    plans._evert.repartition.of-a-join.page.1: '{"type":"record","name":"evert.joins.of_a_join","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"company","type":["null",{"type":"record","name":"evert.joins.select_stars.companyRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null},{"name":"company_name","type":["null","string"],"default":null},{"name":"job","type":["null",{"type":"record","name":"evert.joins.of_a_join.jobRow","fields":[{"name":"title","type":["null","string"],"default":null},{"name":"holder","type":["null",{"type":"record","name":"evert.joins.jobs.holderRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null}]}],"default":null}]}'
  stateFormat: none
  stores:
    worker-0/job/0: e52d57ca0e040e7b
    worker-0/total/0: 09c7e8f824dc39ea
table-many:
  fingerprint: 4ff3e2ad960cb53c
  traits: 8faaa9ac e727a99b 39237a0a 29531a2c 8f24676f bbff7c56 58b05750 d81e2968 c488e07f b8bd7ca5 5e71f782 b35cbcbb 9943c80c 4ff5475e c5e53901 32fff635
  inputs:
    - plans.users
    - plans.companies
    - plans.positions
    - plans.jobs
    - plans.prices
    - plans._evert.mail.table-many
  output: plans.table-many
  outputSchema: '{"type":"record","name":"evert.joins.table_many","fields":[{"name":"id","type":"long"},{"name":"name","type":["null","string"],"default":null},{"name":"email","type":["null","string"],"default":null},{"name":"company_id","type":["null","int"],"default":null},{"name":"joined","type":["null",{"type":"long","logicalType":"timestamp-micros"}],"default":null},{"name":"score","type":["null","string"],"default":null},{"name":"company","type":["null",{"type":"record","name":"evert.joins.table_many.companyRow","fields":[{"name":"id","type":"int"},{"name":"name","type":["null","string"],"default":null},{"name":"owner_id","type":["null","long"],"default":null}]}],"default":null},{"name":"held","type":{"type":"array","items":{"type":"record","name":"evert.joins.table_many.heldRow","fields":[{"name":"title","type":["null","string"],"default":null}]}},"default":[]},{"name":"unordered","type":{"type":"array","items":{"type":"record","name":"evert.joins.table_many.unorderedRow","fields":[{"name":"title","type":["null","string"],"default":null}]}},"default":[]},{"name":"first","type":["null",{"type":"record","name":"evert.joins.table_many.firstRow","fields":[{"name":"title","type":["null","string"],"default":null}]}],"default":null},{"name":"priced","type":{"type":"array","items":{"type":"record","name":"evert.joins.table_many.pricedRow","fields":[{"name":"amount","type":["null","string"],"default":null}]}},"default":[]}]}'
  tableKey: '[{"field":"id","kind":"integer"}]'
  ownTopics:
    plans._evert.mail.table-many: no schema
    plans._evert.state.table-many: no schema
    plans.table-many._evert: no schema
  stateFormat: 1
  stores: {}
table-select:
  fingerprint: 28572e078b3c192e
  traits: d10694ac 56c7de8a f7840047 2550b46d a8052317 8a0c17ed 26fbe391 056efb6c
  inputs:
    - plans.companies
    - plans.users
    - plans._evert.mail.table-select
  output: plans.table-select
  outputSchema: '{"type":"record","name":"evert.joins.table_select","fields":[{"name":"id","type":["null","int"],"default":null},{"name":"boss","type":["null","string"],"default":null},{"name":"name","type":["null","string"],"default":null}]}'
  tableKey: '[{"field":"id","kind":"integer"}]'
  ownTopics:
    plans._evert.mail.table-select: no schema
    plans._evert.state.table-select: no schema
    plans.table-select._evert: no schema
  stateFormat: 1
  stores: {}
table-statement:
  fingerprint: 34263de0248958f6
  traits: 8faaa9ac 1f4622ca fe3f94b2 1a0f229b fd6c030e 068c4ae4 de7998b0
  inputs:
    - plans.jobs
    - plans.companies
    - plans.positions
    - plans._evert.mail.table-statement
  output: plans.table-statement
  outputSchema: '{"type":"record","name":"evert.joins.table_statement","fields":[{"name":"id","type":"int"},{"name":"user_id","type":["null","long"],"default":null},{"name":"title","type":["null","string"],"default":null},{"name":"started","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"holder","type":["null",{"type":"record","name":"evert.joins.jobs.holderRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null},{"name":"company","type":["null","string"],"default":null},{"name":"p","type":{"type":"array","items":{"type":"record","name":"evert.joins.table_statement.pRow","fields":[{"name":"id","type":"int"},{"name":"user_id","type":["null","long"],"default":null},{"name":"title","type":["null","string"],"default":null},{"name":"started","type":["null",{"type":"int","logicalType":"date"}],"default":null}]}},"default":[]}]}'
  tableKey: '[{"field":"id","kind":"integer"}]'
  ownTopics:
    plans._evert.mail.table-statement: no schema
    plans._evert.state.table-statement: no schema
    plans.table-statement._evert: no schema
  stateFormat: 1
  stores: {}
every-function:
  fingerprint: b84914289959dc23
  traits: ''
  inputs:
    - plans.visits
    - plans._evert.retries.every-function
    - plans._evert.repartition.every-function.by.1
  output: plans.every-function
  outputSchema: '{"type":"record","name":"evert.aggregates.every_function","fields":[{"name":"rows","type":"long"},{"name":"spaced","type":"long"},{"name":"values","type":"long"},{"name":"constants","type":"long"},{"name":"chosen","type":"long"},{"name":"sumInt","type":["null","long"]},{"name":"sumLong","type":["null","string"]},{"name":"sumDouble","type":["null","double"]},{"name":"sumDecimal","type":["null","string"]},{"name":"sumComputed","type":["null","string"]},{"name":"avgInt","type":["null","string"]},{"name":"avgLong","type":["null","string"]},{"name":"avgDouble","type":["null","double"]},{"name":"avgDecimal","type":["null","string"]},{"name":"minInt","type":["null","int"]},{"name":"minText","type":["null","string"]},{"name":"minTime","type":["null",{"type":"long","logicalType":"timestamp-micros"}]},{"name":"minDecimal","type":["null","string"]},{"name":"maxLong","type":["null","long"]},{"name":"maxDouble","type":["null","double"]},{"name":"maxDate","type":["null",{"type":"int","logicalType":"date"}]},{"name":"maxLocal","type":["null",{"type":"long","logicalType":"local-timestamp-micros"}]},{"name":"lastFlag","type":["null","boolean"]},{"name":"lastUuid","type":["null",{"type":"string","logicalType":"uuid"}]},{"name":"lastText","type":["null","string"]},{"name":"distinctText","type":"long"},{"name":"distinctLong","type":"long"},{"name":"median","type":["null","double"]},{"name":"highest","type":["null","double"]},{"name":"topText","type":{"type":"array","items":{"type":"record","name":"evert.top.topText","fields":[{"name":"value","type":"string"},{"name":"count","type":"long"},{"name":"exact","type":"boolean"}]}}},{"name":"topInt","type":{"type":"array","items":{"type":"record","name":"evert.top.topInt","fields":[{"name":"value","type":"int"},{"name":"count","type":"long"},{"name":"exact","type":"boolean"}]}}}]}'
  tableKey: '[]'
  ownTopics:
    plans._evert.repartition.every-function.by.1: '{"type":"record","name":"Visit","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null}]}'
    plans._evert.state.every-function: no schema
    plans.every-function._evert: no schema
  stateFormat: 1
  stores: {}
tumbling:
  fingerprint: e1538fd75cc8ec07
  traits: ''
  inputs:
    - plans.visits
    - plans._evert.retries.tumbling
    - plans._evert.repartition.tumbling.by.1
  output: plans.tumbling
  outputSchema: '{"type":"record","name":"evert.aggregates.tumbling","fields":[{"name":"userId","type":["null","long"],"default":null},{"name":"windowStart","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"windowEnd","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"windowClosed","type":"boolean"},{"name":"visits","type":"long"}]}'
  tableKey: '[{"field":"userId","kind":"integer"},{"field":"windowStart","kind":"text"}]'
  ownTopics:
    plans._evert.repartition.tumbling.by.1: '{"type":"record","name":"Visit","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null}]}'
    plans._evert.state.tumbling: no schema
    plans.tumbling._evert: no schema
  stateFormat: 1
  stores: {}
hopping:
  fingerprint: e2a67c55078dbc5b
  traits: ''
  inputs:
    - plans.select-stars
    - plans._evert.retries.hopping
    - plans._evert.repartition.hopping.by.1
  output: plans.hopping
  outputSchema: '{"type":"record","name":"evert.aggregates.hopping","fields":[{"name":"name","type":["null","string"],"default":null},{"name":"hour","type":["null",{"type":"long","logicalType":"timestamp-micros"}],"default":null},{"name":"rounded","type":["null","string"],"default":null},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"fresh","type":"boolean","default":false},{"name":"windowStart","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"windowEnd","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"windowClosed","type":"boolean"},{"name":"visits","type":"long"}]}'
  tableKey: '[{"field":"name","kind":"text"},{"field":"hour","kind":"text"},{"field":"rounded","kind":"text"},{"field":"device","kind":"uuid"},{"field":"fresh","kind":"text"},{"field":"windowStart","kind":"text"}]'
  ownTopics:
    plans._evert.repartition.hopping.by.1: '{"type":"record","name":"evert.joins.select_stars","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},{"name":"company","type":["null",{"type":"record","name":"evert.joins.select_stars.companyRow","fields":[{"name":"name","type":["null","string"],"default":null}]}],"default":null},{"name":"company_name","type":["null","string"],"default":null}]}'
    plans._evert.state.hopping: no schema
    plans.hopping._evert: no schema
  stateFormat: 1
  stores: {}
sessions:
  fingerprint: c49eacc0745fbae5
  traits: ''
  inputs:
    - plans.clicks
    - plans._evert.retries.sessions.v3
    - plans._evert.repartition.sessions.v3.by.1
  output: plans.sessions.v3
  outputSchema: '{"type":"record","name":"evert.aggregates.sessions","fields":[{"name":"userId","type":"long"},{"name":"type","type":"string"},{"name":"windowStart","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"windowEnd","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"windowClosed","type":"boolean"},{"name":"companies","type":"long"}]}'
  tableKey: '[{"field":"userId","kind":"integer"},{"field":"type","kind":"text"},{"field":"windowStart","kind":"text"}]'
  ownTopics:
    plans._evert.repartition.sessions.v3.by.1: '{"type":"record","name":"Click","fields":[{"name":"userId","type":"long"},{"name":"type","type":"string"},{"name":"ms","type":"int"},{"name":"origin","type":{"type":"record","name":"Origin","fields":[{"name":"companyId","type":"int"}]}}]}'
    plans._evert.state.sessions.v3: no schema
    plans.sessions.v3._evert: no schema
  stateFormat: 1
  stores: {}
stateless:
  fingerprint: a2e612ef89399000
  traits: ''
  inputs:
    - plans.visits
    - plans._evert.retries.stateless
  output: plans.stateless
  outputSchema: '{"type":"record","name":"Visit","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null}]}'
  tableKey: none
  ownTopics: {}
  stateFormat: 1
  stores: {}
with-state:
  fingerprint: a5e5612cae3227a4
  traits: ''
  inputs:
    - plans.clicks
    - plans._evert.retries.with-state
    - plans._evert.repartition.with-state.by.1
  output: plans.with-state
  outputSchema: '{"type":"record","name":"Click","fields":[{"name":"userId","type":"long"},{"name":"type","type":"string"},{"name":"ms","type":"int"},{"name":"origin","type":{"type":"record","name":"Origin","fields":[{"name":"companyId","type":"int"}]}}]}'
  tableKey: none
  ownTopics:
    plans._evert.repartition.with-state.by.1: '{"type":"record","name":"Click","fields":[{"name":"userId","type":"long"},{"name":"type","type":"string"},{"name":"ms","type":"int"},{"name":"origin","type":{"type":"record","name":"Origin","fields":[{"name":"companyId","type":"int"}]}}]}'
    plans._evert.state.with-state: no schema
  stateFormat: 1
  stores: {}
with-tables:
  fingerprint: 53408b9a69d395de
  traits: ''
  inputs:
    - plans.select-stars
    - plans._evert.retries.with-tables
  output: plans.with-tables
  outputSchema: '{"type":"record","name":"Tally","fields":[{"name":"page","type":"string"},{"name":"ms","type":"int"}]}'
  tableKey: none
  ownTopics: {}
  stateFormat: 1
  stores:
    worker-0/jobs/whole: f67793ee98f9c97e
    worker-0/users/whole: 05c6b93f82c57e73
folded:
  fingerprint: 5a55f70430e93229
  traits: ''
  inputs:
    - plans.visits
    - plans._evert.retries.folded
    - plans._evert.repartition.folded.by.1
  output: plans.folded
  outputSchema: '{"type":"record","name":"Tally","fields":[{"name":"page","type":"string"},{"name":"ms","type":"int"}]}'
  tableKey: '[{"field":"page","kind":"text"}]'
  ownTopics:
    plans._evert.repartition.folded.by.1: '{"type":"record","name":"Visit","fields":[{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"userId","type":["null","long"],"default":null},{"name":"page","type":"string"},{"name":"ms","type":"int"},{"name":"share","type":"double","default":0},{"name":"isNew","type":"boolean","default":false},{"name":"device","type":["null",{"type":"string","logicalType":"uuid"}],"default":null},{"name":"day","type":["null",{"type":"int","logicalType":"date"}],"default":null},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null}]}'
    plans._evert.state.folded: no schema
    plans.folded._evert: no schema
  stateFormat: 1
  stores: {}
stream-index:
  topic: '"plans.visits"'
  kind: '"stream"'
  idField: '"id"'
  fields: '[{"path":"page","type":"text","boost":2,"facet":true},{"path":"device","type":"keyword"},{"path":"ms","type":"number","isWhole":true},{"path":"share","type":"number"},{"path":"isNew","type":"boolean"},{"path":"at","type":"time"}]'
  where: '{"kind":"call","name":"and","args":[{"kind":"call","name":"or","args":[{"kind":"call","name":"=","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"1"}]},{"kind":"call","name":"<>","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"-2"}]},{"kind":"call","name":"<>","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"3"}]},{"kind":"call","name":"<","args":[{"kind":"field","path":["share"]},{"kind":"literal","type":"number","text":"1.50"}]},{"kind":"call","name":"<=","args":[{"kind":"field","path":["share"]},{"kind":"literal","type":"number","text":"1e3"}]},{"kind":"call","name":">","args":[{"kind":"field","path":["userId"]},{"kind":"literal","type":"number","text":"9007199254740993"}]},{"kind":"call","name":">=","args":[{"kind":"call","name":"-","args":[{"kind":"field","path":["ms"]}]},{"kind":"call","name":"+","args":[{"kind":"field","path":["ms"]}]}]}]},{"kind":"call","name":"not","args":[{"kind":"field","path":["isNew"]}]},{"kind":"call","name":"<>","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":""}]},{"kind":"call","name":"<>","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"it''s é"}]},{"kind":"call","name":"<>","args":[{"kind":"field","path":["isNew"]},{"kind":"literal","type":"boolean","text":"true"}]},{"kind":"call","name":"<>","args":[{"kind":"field","path":["isNew"]},{"kind":"literal","type":"boolean","text":"false"}]},{"kind":"call","name":"is null","args":[{"kind":"field","path":["userId"]}]},{"kind":"call","name":"not","args":[{"kind":"call","name":"is null","args":[{"kind":"field","path":["userId"]}]}]},{"kind":"call","name":"is true","args":[{"kind":"field","path":["isNew"]}]},{"kind":"call","name":"not","args":[{"kind":"call","name":"is true","args":[{"kind":"field","path":["isNew"]}]}]},{"kind":"call","name":"is false","args":[{"kind":"field","path":["isNew"]}]},{"kind":"call","name":"not","args":[{"kind":"call","name":"is false","args":[{"kind":"field","path":["isNew"]}]}]},{"kind":"call","name":"is unknown","args":[{"kind":"field","path":["isNew"]}]},{"kind":"call","name":"not","args":[{"kind":"call","name":"is unknown","args":[{"kind":"field","path":["isNew"]}]}]},{"kind":"call","name":"is distinct from","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":null}]},{"kind":"call","name":"not","args":[{"kind":"call","name":"is distinct from","args":[{"kind":"field","path":["page"]},{"kind":"field","path":["id"]}]}]},{"kind":"call","name":"or","args":[{"kind":"call","name":"=","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"0"}]},{"kind":"call","name":"=","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"1"}]}]},{"kind":"call","name":"or","args":[{"kind":"call","name":"=","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"2"}]}]},{"kind":"call","name":"and","args":[{"kind":"call","name":"<>","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"3"}]},{"kind":"call","name":"<>","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"4"}]}]},{"kind":"call","name":"and","args":[{"kind":"call","name":">=","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"1"}]},{"kind":"call","name":"<=","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"2"}]}]},{"kind":"call","name":"or","args":[{"kind":"call","name":"<","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"3"}]},{"kind":"call","name":">","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"4"}]}]},{"kind":"call","name":"like","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"a%"}]},{"kind":"call","name":"not","args":[{"kind":"call","name":"like","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"b_"}]}]},{"kind":"call","name":"ilike","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"c%"}]},{"kind":"call","name":"not","args":[{"kind":"call","name":"ilike","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"d%"}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"case","args":[{"kind":"field","path":["isNew"]},{"kind":"literal","type":"number","text":"1"},{"kind":"call","name":">","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"1"}]},{"kind":"literal","type":"number","text":"2"},{"kind":"literal","type":"number","text":"3"}]},{"kind":"call","name":"case","args":[{"kind":"call","name":"=","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"a"}]},{"kind":"literal","type":"number","text":"1"},{"kind":"literal","type":"unknown","text":null}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"coalesce","args":[{"kind":"field","path":["userId"]},{"kind":"literal","type":"number","text":"0"}]},{"kind":"call","name":"nullif","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"0"}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"greatest","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"1"}]},{"kind":"call","name":"least","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"2"},{"kind":"literal","type":"number","text":"3"}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"%","args":[{"kind":"call","name":"/","args":[{"kind":"call","name":"*","args":[{"kind":"call","name":"-","args":[{"kind":"call","name":"+","args":[{"kind":"field","path":["ms"]},{"kind":"literal","type":"number","text":"1"}]},{"kind":"literal","type":"number","text":"2"}]},{"kind":"literal","type":"number","text":"3"}]},{"kind":"literal","type":"number","text":"4"}]},{"kind":"literal","type":"number","text":"5"}]},{"kind":"call","name":"abs","args":[{"kind":"field","path":["ms"]}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"round","args":[{"kind":"field","path":["price"]},{"kind":"literal","type":"number","text":"1"}]},{"kind":"call","name":"+","args":[{"kind":"call","name":"+","args":[{"kind":"call","name":"+","args":[{"kind":"call","name":"round","args":[{"kind":"field","path":["share"]}]},{"kind":"call","name":"floor","args":[{"kind":"field","path":["share"]}]}]},{"kind":"call","name":"ceil","args":[{"kind":"field","path":["share"]}]}]},{"kind":"call","name":"ceiling","args":[{"kind":"field","path":["share"]}]}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"||","args":[{"kind":"field","path":["page"]},{"kind":"field","path":["id"]}]},{"kind":"call","name":"concat","args":[{"kind":"call","name":"lower","args":[{"kind":"field","path":["page"]}]},{"kind":"call","name":"upper","args":[{"kind":"field","path":["page"]}]},{"kind":"field","path":["ms"]}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"length","args":[{"kind":"field","path":["page"]}]},{"kind":"call","name":"char_length","args":[{"kind":"field","path":["id"]}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"btrim","args":[{"kind":"field","path":["page"]}]},{"kind":"call","name":"ltrim","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"a"}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"rtrim","args":[{"kind":"field","path":["page"]}]},{"kind":"call","name":"btrim","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"b"}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"substring","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"number","text":"1"},{"kind":"literal","type":"number","text":"2"}]},{"kind":"call","name":"substring","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"number","text":"2"}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"substr","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"number","text":"1"}]},{"kind":"call","name":"||","args":[{"kind":"call","name":"left","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"number","text":"1"}]},{"kind":"call","name":"right","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"number","text":"1"}]}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"position","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"a"}]},{"kind":"call","name":"strpos","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"b"}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"replace","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"a"},{"kind":"literal","type":"unknown","text":"b"}]},{"kind":"call","name":"split_part","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"/"},{"kind":"literal","type":"number","text":"1"}]}]},{"kind":"call","name":"starts_with","args":[{"kind":"field","path":["page"]},{"kind":"literal","type":"unknown","text":"a"}]},{"kind":"call","name":">","args":[{"kind":"call","name":"+","args":[{"kind":"field","path":["at"]},{"kind":"cast","type":"interval","operand":{"kind":"literal","type":"unknown","text":"1 hour 30 minutes"}}]},{"kind":"call","name":"-","args":[{"kind":"field","path":["at"]},{"kind":"cast","type":"interval","operand":{"kind":"literal","type":"unknown","text":"2 days"}}]}]},{"kind":"call","name":"<","args":[{"kind":"call","name":"date_trunc","args":[{"kind":"literal","type":"unknown","text":"day"},{"kind":"field","path":["at"]}]},{"kind":"call","name":"to_timestamp","args":[{"kind":"field","path":["share"]}]}]},{"kind":"call","name":"=","args":[{"kind":"call","name":"extract","args":[{"kind":"literal","type":"unknown","text":"year"},{"kind":"field","path":["at"]}]},{"kind":"call","name":"extract","args":[{"kind":"literal","type":"unknown","text":"epoch"},{"kind":"field","path":["at"]}]}]},{"kind":"call","name":">","args":[{"kind":"field","path":["day"]},{"kind":"cast","type":"date","operand":{"kind":"literal","type":"unknown","text":"2026-01-01"}}]},{"kind":"call","name":">","args":[{"kind":"field","path":["at"]},{"kind":"literal","type":"unknown","text":"2026-01-01T00:00:00Z"}]},{"kind":"call","name":"=","args":[{"kind":"cast","type":"int4","operand":{"kind":"field","path":["ms"]}},{"kind":"cast","type":"int8","operand":{"kind":"field","path":["ms"]}}]},{"kind":"call","name":"=","args":[{"kind":"cast","type":"numeric","operand":{"kind":"field","path":["ms"]}},{"kind":"cast","type":"float8","operand":{"kind":"field","path":["ms"]}}]},{"kind":"call","name":"=","args":[{"kind":"cast","type":"numeric","operand":{"kind":"field","path":["ms"]}},{"kind":"cast","type":"int8","operand":{"kind":"field","path":["ms"]}}]},{"kind":"call","name":"=","args":[{"kind":"cast","type":"text","operand":{"kind":"field","path":["ms"]}},{"kind":"field","path":["page"]}]},{"kind":"call","name":"=","args":[{"kind":"cast","type":"uuid","operand":{"kind":"field","path":["page"]}},{"kind":"field","path":["device"]}]},{"kind":"cast","type":"bool","operand":{"kind":"field","path":["page"]}},{"kind":"call","name":"=","args":[{"kind":"cast","type":"date","operand":{"kind":"field","path":["at"]}},{"kind":"field","path":["day"]}]},{"kind":"call","name":"<","args":[{"kind":"cast","type":"timestamp","operand":{"kind":"field","path":["at"]}},{"kind":"cast","type":"timestamp","operand":{"kind":"field","path":["page"]}}]},{"kind":"call","name":"<","args":[{"kind":"cast","type":"timestamptz","operand":{"kind":"field","path":["day"]}},{"kind":"field","path":["at"]}]}]}'
  timeSeries: '{"field":5,"shardMs":86400000,"retentionMs":2592000000}'
json-index:
  topic: '"plans.clicks"'
  kind: '"stream"'
  jsonSchema: '"{\n  \"type\": \"record\",\n  \"name\": \"Click\",\n  \"fields\": [\n    { \"name\": \"userId\", \"type\": \"long\" },\n    { \"name\": \"type\", \"type\": \"string\" },\n    { \"name\": \"ms\", \"type\": \"int\" },\n    { \"name\": \"origin\", \"type\": { \"type\": \"record\", \"name\": \"Origin\", \"fields\": [{ \"name\": \"companyId\", \"type\": \"int\" }] } }\n  ]\n}\n"'
  fields: '[{"path":"type","type":"keyword"}]'
  where: '{"kind":"call","name":">","args":[{"kind":"field","path":["origin","companyId"]},{"kind":"literal","type":"number","text":"0"}]}'
table-index:
  topic: '"plans.table-many"'
  kind: '"table"'
  fields: '[{"path":"held.title","type":"text","isMany":true}]'
  where: '{"kind":"call","name":"not","args":[{"kind":"call","name":"is null","args":[{"kind":"field","path":["company","name"]}]}]}'
changes-index:
  topic: '"plans.user-edits"'
  kind: '"join"'
  fields: '[{"path":"after.name","type":"text"}]'
